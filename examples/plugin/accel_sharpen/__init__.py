"""Unsharp masking, as a workload that another package adds to accel.

accel sharpen photo.png -o sharp.png --amount 1.5
accel check sharpen:size=32,amount=1.5
"""
