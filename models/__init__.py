"""Signal processing, the ONNX runtime, the shipped bundles and the lab that trains them."""
