def spell(out, text):
    out.emit(range(len(text)), list(text))
