/* A server's token file: one token a line, any of which is accepted. */
#pragma once

#include "tally/http/http.h"

typedef struct TokenFile TokenFile;

/* With `make`, a file that is absent is made, with one random token and mode 0600. */
TokenFile *token_file_open(const char *path, bool make, GError **error);
void token_file_free(TokenFile *file);
/* Takes up the file if it has changed and is good, and then returns true. Any one thread. */
bool token_file_reload(TokenFile *file);

const char *token_file_path(const TokenFile *file);
/* Any thread. The time taken tells nothing about the tokens. */
bool token_file_accepts(TokenFile *file, const char *token);
/* Whether the two have a token in common. The thread that reloads. */
bool token_file_overlaps(const TokenFile *file, const TokenFile *other);

/* The tokens in a file's content, of which there is at least one. `path` is for errors. */
char **token_parse(const char *text, size_t size, const char *path, GError **error);
