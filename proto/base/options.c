#include "tally/base/options.h"

#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "proto/base/config.h"
#include "tally/base/text.h"
#include "tally/base/version.h"

#define HELP_COLUMN 34
/* getopt's code for the first row of a table; its own and the letters lie below. */
#define FIRST_CODE 1000
#define CODE_VERSION 999

struct flag {
	const struct tally_option *option;
	const char *value;
};

static bool parse_switch(const char *text, bool *value, GError **error)
{
	static const char *const words[] = { "false", "true", "no", "yes", "off", "on", "0", "1" };

	for (size_t i = 0; i < G_N_ELEMENTS(words); i++) {
		if (!g_ascii_strcasecmp(text, words[i])) {
			*value = i % 2;
			return true;
		}
	}
	return tally_fail(error, TALLY_ERROR_INVALID, "'%s' is neither true nor false", text);
}

static bool parse_real(const char *text, double *value, GError **error)
{
	char *end;
	double number = g_ascii_strtod(text, &end);
	const char *rest = end + strspn(end, " ");

	if (end == text || (*rest && !g_str_equal(rest, "%")) || !isfinite(number))
		return tally_fail(error, TALLY_ERROR_INVALID, "'%s' is not a number such as 0.5",
				  text);
	*value = number;
	return true;
}

static void append_word(GStrv *list, const char *word)
{
	size_t n = *list ? g_strv_length(*list) : 0;

	*list = g_renew(char *, *list, n + 2);
	(*list)[n] = g_strdup(word);
	(*list)[n + 1] = NULL;
}

static bool assign(const struct tally_option *option, void *settings, const char *value,
		   GError **error)
{
	void *field = (char *)settings + option->offset;

	if (option->check && !option->check(value, error))
		return false;
	switch (option->type) {
	case OPTION_SWITCH:
		return parse_switch(value, field, error);
	case OPTION_TEXT:
		g_free(*(char **)field);
		*(char **)field = g_strdup(value);
		return true;
	case OPTION_LIST:
		append_word(field, value);
		return true;
	case OPTION_ORDERED: {
		g_autofree char *named = g_strconcat(option->name, "=", value, NULL);

		append_word(field, named);
		return true;
	}
	case OPTION_COUNT:
	case OPTION_IGNORED: {
		bool is_on = false, is_valid = parse_switch(value, &is_on, error);

		if (option->type == OPTION_COUNT)
			*(uint64_t *)field += is_on;
		return is_valid;
	}
	case OPTION_NUMBER:
		return g_ascii_string_to_unsigned(value, 10, 0, UINT64_MAX, field, NULL) ||
		       tally_fail(error, TALLY_ERROR_INVALID, "'%s' is not a whole number", value);
	case OPTION_REAL:
		return parse_real(value, field, error);
	case OPTION_DURATION:
		return tally_parse_duration(value, field, error);
	default:
		return tally_parse_size(value, field, error);
	}
}

static bool unknown(const struct tally_option *options, const char *what, const char *dashes,
		    const char *name, GError **error)
{
	g_autoptr(GPtrArray) names = g_ptr_array_new();

	for (; options->name; options++)
		g_ptr_array_add(names, (char *)options->name);
	g_ptr_array_add(names, NULL);

	const char *nearest = tally_text_nearest(name, (const char *const *)names->pdata);

	if (nearest)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "unknown %s '%s%s'\n  did you mean '%s%s'?", what, dashes, name,
				  dashes, nearest);
	return tally_fail(error, TALLY_ERROR_INVALID, "unknown %s '%s%s'\n  --help lists them",
			  what, dashes, name);
}

bool tally_options_set(const struct tally_option *options, void *settings, const char *key,
		       const char *value, GError **error)
{
	for (const struct tally_option *option = options; option->name; option++) {
		if (!g_str_equal(option->name, key))
			continue;
		if (assign(option, settings, value, error))
			return true;
		g_prefix_error(error, "%s: ", key);
		return false;
	}
	return unknown(options, "key", "", key, error);
}

void tally_options_clear(const struct tally_option *options, void *settings)
{
	for (; options->name; options++) {
		void *field = (char *)settings + options->offset;

		if (options->type == OPTION_TEXT)
			g_clear_pointer((char **)field, g_free);
		else if (options->type == OPTION_LIST || options->type == OPTION_ORDERED)
			g_clear_pointer((GStrv *)field, g_strfreev);
	}
}

static void print_option(const struct tally_option *option)
{
	int width = option->letter ? printf("  -%c, ", option->letter) : printf("      ");

	width += printf("--%s %s", option->name, option->value_name ? option->value_name : "");
	if (width >= HELP_COLUMN) {
		putchar('\n');
		width = 0;
	}
	printf("%*s%s", HELP_COLUMN - width, "", option->help);
	if (option->initial)
		printf(" (default %s)", option->initial);
	putchar('\n');
}

static void print_help(const struct tally_usage *usage, const char *first_word)
{
	/* A subcommand parses from its own name on; a program, from its path. */
	bool is_subcommand = !strchr(first_word, '/') && !g_str_equal(first_word, g_get_prgname());

	printf("Usage: %s%s%s [OPTION...] %s\n\n%s\n\nOptions:\n", g_get_prgname(),
	       is_subcommand ? " " : "", is_subcommand ? first_word : "",
	       usage->synopsis ? usage->synopsis : "", usage->summary);
	for (const struct tally_option *option = usage->options; option->name; option++)
		if (option->help)
			print_option(option);
	print_option(&(struct tally_option){ "help", 'h', .help = "Show this help" });
	print_option(&(struct tally_option){ "version", .help = "Show the version" });
	if (usage->examples)
		printf("\nExamples:\n%s%s", usage->examples,
		       g_str_has_suffix(usage->examples, "\n") ? "" : "\n");
}

static GArray *describe_to_getopt(const struct tally_usage *usage, GString *letters)
{
	static const struct option own[] = { { "help", no_argument, NULL, 'h' },
					     { "version", no_argument, NULL, CODE_VERSION } };
	GArray *rows = g_array_new(TRUE, TRUE, sizeof(struct option));

	/* "-" hands other words over in order, and ":" tells a missing value from a wrong name. */
	g_string_append(letters, usage->runs_command ? "+:h" : "-:h");
	for (const struct tally_option *option = usage->options; option->name; option++) {
		bool is_switch = option->type == OPTION_SWITCH || option->type == OPTION_COUNT ||
				 option->type == OPTION_IGNORED;
		struct option row = { option->name,
				      is_switch ? optional_argument : required_argument, NULL,
				      FIRST_CODE + (int)rows->len };

		g_array_append_val(rows, row);
		if (option->letter)
			g_string_append_printf(letters, is_switch ? "%c" : "%c:", option->letter);
	}
	return g_array_append_vals(rows, own, G_N_ELEMENTS(own));
}

/* NULL for an abbreviation too, which a later option could make ambiguous in someone's script. */
static const struct tally_option *option_of(const struct tally_usage *usage, int code,
					    const char *long_name)
{
	for (const struct tally_option *option = usage->options; option->name; option++)
		if (long_name ? g_str_equal(option->name, long_name) : option->letter == code)
			return option;
	return NULL;
}

static bool check_not_foreign(const struct tally_usage *usage, const char *long_name,
			      GError **error)
{
	g_autofree char *typed =
		long_name ? g_strconcat("--", long_name, NULL) : g_strdup_printf("-%c", optopt);

	for (const struct tally_foreign_option *option = usage->foreign; option && option->names;
	     option++) {
		g_auto(GStrv) names = g_strsplit(option->names, " ", -1);

		if (g_strv_contains((const char *const *)names, typed))
			return tally_fail(error, TALLY_ERROR_INVALID,
					  "%s is an option of %s, which Tally does not have\n  %s",
					  typed, usage->similar_program, option->advice);
	}
	return true;
}

static bool take_flag(const struct tally_usage *usage, int code, const char *word, GArray *flags,
		      GError **error)
{
	g_autofree char *name =
		g_str_has_prefix(word, "--") ? g_strndup(word + 2, strcspn(word + 2, "=")) : NULL;
	struct flag flag = { option_of(usage, code, name), optarg ? optarg : "true" };

	if (code == ':')
		return tally_fail(error, TALLY_ERROR_INVALID, "%s needs a value", word);
	if (!flag.option && !check_not_foreign(usage, name, error))
		return false;
	if (!flag.option && name)
		return unknown(usage->options, "option", "--", name, error);
	if (!flag.option)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "unknown option '-%c'\n  --help lists them", optopt);
	g_array_append_val(flags, flag);
	return true;
}

static bool read_flags(const struct tally_usage *usage, char *const *argv, GArray *flags,
		       GStrv *words, GError **error)
{
	g_autoptr(GString) letters = g_string_new(NULL);
	g_autoptr(GArray) rows = describe_to_getopt(usage, letters);
	int argc = (int)g_strv_length((char **)argv);

	for (optind = 0;;) {
		const char *word = argv[MAX(optind, 1)];
		int code = getopt_long(argc, argv, letters->str,
				       (struct option *)(void *)rows->data, NULL);

		if (code == -1)
			break;
		if (code == 'h')
			print_help(usage, argv[0]);
		if (code == CODE_VERSION)
			printf("%s %s\n", g_get_prgname(), TALLY_VERSION);
		if (code == 'h' || code == CODE_VERSION)
			exit(0);
		if (code == 1)
			append_word(words, optarg);
		else if (!take_flag(usage, code, word, flags, error))
			return false;
	}
	while (optind < argc)
		append_word(words, argv[optind++]);
	return true;
}

struct config_target {
	const struct tally_usage *usage;
	void *settings;
};

static bool set_key(const struct config_target *target, const char *section, const char *key,
		    const char *value, GError **error)
{
	if (*section && target->usage->section_key)
		return target->usage->section_key(target->settings, section, key, value, error);
	if (*section)
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"unknown section [%s]\n  this file has no sections: remove the heading",
			section);
	if (g_str_equal(key, "config"))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "one config file cannot name another");
	return tally_options_set(target->usage->options, target->settings, key, value, error);
}

static bool take_key(void *context, const char *section, const char *key, const char *value,
		     GError **error)
{
	const struct config_target *target = context;

	return set_key(target, section, key, value, error) &&
	       (!target->usage->check || target->usage->check(target->settings, error));
}

static bool apply(const struct tally_usage *usage, const struct flag *flags, size_t n_flags,
		  void *settings, GError **error)
{
	const char *config = NULL;

	for (const struct tally_option *option = usage->options; option->name; option++)
		if (option->initial && !assign(option, settings, option->initial, error))
			return false;
	for (size_t i = 0; i < n_flags; i++)
		if (g_str_equal(flags[i].option->name, "config"))
			config = flags[i].value;
	if (config &&
	    !config_read(config, take_key, &(struct config_target){ usage, settings }, error))
		return false;
	for (size_t i = 0; i < n_flags; i++) {
		if (!assign(flags[i].option, settings, flags[i].value, error)) {
			g_prefix_error(error, "--%s: ", flags[i].option->name);
			return false;
		}
	}
	return !usage->check || usage->check(settings, error);
}

static bool stray_word(const char *word, GError **error)
{
	if (parse_switch(word, &(bool){ 0 }, NULL))
		return tally_fail(
			error, TALLY_ERROR_INVALID,
			"unexpected word '%s'\n  a switch is joined to its value, as in --NAME=%s",
			word, word);
	return tally_fail(error, TALLY_ERROR_INVALID, "unexpected word '%s'\n  see --help", word);
}

bool tally_options_parse(const struct tally_usage *usage, char *const *argv, void *settings,
			 GStrv *rest, GError **error)
{
	g_autoptr(GArray) flags = g_array_new(FALSE, FALSE, sizeof(struct flag));
	g_auto(GStrv) words = g_new0(char *, 1);

	if (!read_flags(usage, argv, flags, &words, error))
		return false;
	if (!rest && *words)
		return stray_word(*words, error);
	if (rest)
		*rest = g_steal_pointer(&words);
	return apply(usage, (const struct flag *)(void *)flags->data, flags->len, settings, error);
}
