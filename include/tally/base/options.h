/*
 * Flags and config keys from one table, so that every long flag is also a key. A flag on the
 * command line outranks the file.
 */
#pragma once

#include "tally/base/units.h"

enum tally_option_type {
	OPTION_SWITCH,	 /* bool; in a file true, false, yes, no, on or off */
	OPTION_TEXT,	 /* char *, owned */
	OPTION_LIST,	 /* GStrv, owned; may be repeated */
	OPTION_NUMBER,	 /* uint64_t */
	OPTION_REAL,	 /* double, with an optional % after it, which changes nothing */
	OPTION_DURATION, /* int64_t nanoseconds */
	OPTION_SIZE,	 /* uint64_t bytes */
	OPTION_COUNT,	 /* uint64_t: how often the switch is given, as in -dd */
	OPTION_ORDERED,	 /* as a list, but each value starts with its option's name and "=" */
	OPTION_IGNORED,	 /* a switch that asks for what the program does anyway */
};

/* A table ends with a row of zeros. */
struct tally_option {
	const char *name;
	char letter; /* or 0 */
	enum tally_option_type type;
	size_t offset;	     /* of its field in the settings */
	const char *initial; /* as a user would type it, or NULL. --help shows it */
	const char *value_name;
	const char *help; /* NULL keeps it out of --help */
	/* Judges each value before it is set, so that an error can name its line. Or NULL. */
	bool (*check)(const char *value, GError **error);
};

/* An option of a similar program, which this one lacks. A table ends with a row of zeros. */
struct tally_foreign_option {
	const char *names; /* such as "-b --branch-any" */
	const char *advice;
};

struct tally_usage {
	const char *synopsis; /* what follows "program [OPTION...]" */
	const char *summary;
	const char *examples;
	const struct tally_option *options;
	const char *similar_program;
	const struct tally_foreign_option *foreign; /* or NULL */
	bool runs_command; /* options end at the first other word, as in `stat ls -l` */
	/*
	 * Gets each key of a config file's named sections, or NULL if there are none. `section` is
	 * as written, such as "capture faults".
	 */
	bool (*section_key)(void *settings, const char *section, const char *key, const char *value,
			    GError **error);
	/* Judges the settings together after each key of the file, and at the end. Or NULL. */
	bool (*check)(const void *settings, GError **error);
};

/*
 * Fills zeroed `settings` from the initial values, then the file that an option named "config"
 * gives, then `argv`, whose first word is skipped. Call it again on fresh settings to reload.
 * --help and --version print and exit. Words that are not options go to `rest`; if that is NULL
 * they are an error. Clear the settings afterwards, even after a failure.
 */
bool tally_options_parse(const struct tally_usage *usage, char *const *argv, void *settings,
			 GStrv *rest, GError **error);
/* Sets one option by its name, as a config file would. */
bool tally_options_set(const struct tally_option *options, void *settings, const char *key,
		       const char *value, GError **error);
void tally_options_clear(const struct tally_option *options, void *settings);
