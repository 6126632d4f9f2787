from pypilot._format.tensors cimport is_tensor
