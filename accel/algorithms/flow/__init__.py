"""Optical flow by the Multichannel Gradient Model (Johnston, McOwan and Benton, 1999).

Each stage is a function of tensors of shape [..., y, x], and `FlowModel` joins them.
"""
