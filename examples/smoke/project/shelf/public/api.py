from shelf.internal.index import key


def find(titles, query):
    return [title for title in titles if key(query) in key(title)]
