"""Scripts that an imported suite carries. They import nothing of dshreg's, nor each other."""
