from lesioncad import cluster_tiles, detect_breast_lesions


def test_eight_threads_give_the_findings_and_clusters_of_one(sample_mammogram, set_thread_count):
    results = []
    for thread_count in (1, 8):
        set_thread_count(thread_count)
        findings, clustering = detect_breast_lesions(sample_mammogram, 0.05), cluster_tiles(sample_mammogram)
        labels = clustering.map_at(clustering.theta).array.tobytes()
        results.append([labels, *((f.ras, f.score, f.measurement, f.outline.array.tobytes()) for f in findings)])
    assert len(results[0]) > 1 and results[0] == results[1]
