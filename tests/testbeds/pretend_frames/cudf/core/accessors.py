class StringMethods:
    def character_ngrams(self):
        raise NotImplementedError
