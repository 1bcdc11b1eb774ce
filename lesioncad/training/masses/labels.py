"""The coding of the label maps in a mass shard. Pixel [j, i] lies at the preprocessed pixel LABEL_STRIDE * [j, i]."""

LABEL_STRIDE = 4

TISSUE_CLASSES = ("air", "fat", "gland", "muscle", "skin", "lesion")
AIR, FAT, GLAND, MUSCLE, SKIN, LESION = range(len(TISSUE_CLASSES))
FAT_OR_GLAND, UNKNOWN_TISSUE = 6, 7

# The low bits hold the tissue class, and these flags the rest.
TISSUE_BITS = 7
OTHER_LESION, CALCIFICATIONS, MALIGNANT, UNKNOWN_PATHOLOGY = 8, 16, 32, 64
