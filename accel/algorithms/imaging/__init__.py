"""Image operators, as graphs over tensors of shape [..., y, x]. Colour is [plane, y, x]."""
