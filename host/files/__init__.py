"""Reading and writing what users have on disk: video, pictures, arrays and flow fields."""
