"""Someone's own ONNX file in the place of one part of the ECG models. docs/lab/bundles.md is the guide."""
