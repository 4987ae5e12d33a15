/* The code that BPF has sent notes of, for all of a capture's processes. One thread. */
#pragma once

#include "agent/bpf/walkers.h"

typedef struct Codes Codes;

struct code {
	uint32_t serial; /* never 0 */
	uint32_t first_line;
	const char *name; /* qualified; "" if it is not known */
	const char *path;
	const uint8_t *lines; /* NULL, or a table in the runtime's own format */
	uint16_t lines_size;
	uint8_t lines_format;
};

/* Borrows `walkers`, to have a note sent again if it had to go. */
Codes *codes_new(Walkers *walkers);
void codes_free(Codes *codes);

/*
 * Copies the code, in place of any that has the key. If its note was incomplete, `unread` says
 * where to find the rest.
 */
void codes_add(Codes *codes, uint64_t key, const struct code *code, const void *unread,
	       size_t unread_size);
/* Hands over its `unread`, for g_free(); or NULL. */
void *codes_take_unread(Codes *codes, uint64_t key);
/* It is borrowed until the next codes_add(), and is now the last that would have to go. */
const struct code *codes_use(Codes *codes, uint64_t key);
bool codes_has(const Codes *codes, uint64_t key);
