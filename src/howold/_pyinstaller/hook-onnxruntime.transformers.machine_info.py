"""ONNX Runtime's debugging report imports these only to print their versions, which would add gigabytes to a build."""

excludedimports = ["tensorflow", "torch"]
