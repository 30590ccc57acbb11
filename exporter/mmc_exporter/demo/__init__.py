"""A simulated hospital."""

MODELS = MAIN_MODEL, IMAGE_MODEL = "chest-xray", "effusion-dicom"
