"""summary.csv and index.html."""

from lesioncad.cli.summary import write_summary
from lesioncad.findings.json_file import write_findings
from Testing.export.phantoms import create_ct_with_nodes


def test_the_index_rounds_a_score_once_as_the_report_does(tmp_path):
    _, (node,) = create_ct_with_nodes(((0, 0, 0), (6, 6, 6), {}))
    (tmp_path / "case").mkdir()
    (tmp_path / "case/.lesioncad.json").write_text('{"owner": "input"}')
    write_findings(tmp_path / "case/findings.json", [node.with_provenance(score=0.8848)])
    write_summary(tmp_path, {}, overwrite=False)
    assert ">0.88<" in (tmp_path / "index.html").read_text("utf-8")
    assert ",0.885," in (tmp_path / "summary.csv").read_text("utf-8")
