"""What runs in a browser or in Node: the loader's JavaScript, and the programs that it loads."""
