def key(title):
    return title.lower()
