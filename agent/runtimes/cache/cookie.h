/*
 * A runtime frees compiled code and functions, and uses their addresses again. So whatever is
 * cached by address has a cookie: a few of the process's words that differ once something else is
 * there.
 */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define MAX_COOKIE_WORDS 6

struct cookie {
	int64_t read_ns; /* Samples wait in a ring, so one read serves all that are there. */
	bool is_stale;
	uint8_t n_words;
	struct {
		uint64_t address, value;
		uint8_t size;
	} words[MAX_COOKIE_WORDS];
};

struct cookie cookie_new(void);
void cookie_add(struct cookie *cookie, uint64_t address, uint64_t value, uint8_t size);
/* Whether it was last read before a sample of that time. */
bool cookie_is_due(const struct cookie *cookie, int64_t sample_ns);
/* Adds it once, however often a recursion asks. */
void cookie_add_if_due(struct cookie *cookie, int64_t sample_ns, GPtrArray *due);
/* Reads the cookies again, and marks those that differ. A process that has gone changes none. */
void cookies_check(pid_t pid, struct cookie *const *cookies, size_t count);
