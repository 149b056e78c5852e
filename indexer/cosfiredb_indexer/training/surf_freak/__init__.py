"""Visual words of SURF and FREAK features, with an SVM."""
