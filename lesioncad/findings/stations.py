"""Nodal station names: the IASLC map for the chest, then the usual names elsewhere. "" is no station."""

STATIONS = (
    "",
    "1R supraclavicular",
    "1L supraclavicular",
    "2R upper paratracheal",
    "2L upper paratracheal",
    "3A prevascular",
    "3P retrotracheal",
    "4R lower paratracheal",
    "4L lower paratracheal",
    "5 subaortic",
    "6 para-aortic",
    "7 subcarinal",
    "8 paraoesophageal",
    "9 pulmonary ligament",
    "10R hilar",
    "10L hilar",
    "11R interlobar",
    "11L interlobar",
    "Internal mammary",
    "Cardiophrenic",
    "Retrocrural",
    "Gastrohepatic",
    "Coeliac",
    "Porta hepatis",
    "Portocaval",
    "Peripancreatic",
    "Mesenteric",
    "Left para-aortic",
    "Aortocaval",
    "Paracaval",
    *(
        f"{side} {site}"
        for site in (
            "common iliac",
            "external iliac",
            "internal iliac",
            "obturator",
            "inguinal",
            "axillary",
            "cervical",
        )
        for side in ("Right", "Left")
    ),
)
