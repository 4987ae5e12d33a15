#include "agent/labels/environment.h"

#include "agent/labels/table.h"

#define ATTRIBUTES_VARIABLE "OTEL_RESOURCE_ATTRIBUTES"

/* As getenv() does, it takes the first of that name. An entry with no terminator was cut short. */
static const char *find_variable(const char *bytes, size_t size, const char *name)
{
	size_t length = strlen(name);

	for (const char *at = bytes, *end; (end = memchr(at, '\0', bytes + size - at));
	     at = end + 1)
		if (strncmp(at, name, length) == 0 && at[length] == '=')
			return at + length + 1;
	return NULL;
}

/* OpenTelemetry takes an empty value to be unset. */
static char *copy_value(const char *value)
{
	return value && *value ? g_strndup(value, MIN(strlen(value), LABEL_VALUE_SIZE - 1)) : NULL;
}

/* The list is "key=value,key=value". Values are percent-encoded, and the last of a key counts. */
static char *find_attribute(const char *list, const char *key)
{
	g_auto(GStrv) pairs = g_strsplit(list, ",", -1);
	const char *found = NULL;

	for (char **pair = pairs; *pair; pair++) {
		char *equals = strchr(*pair, '=');

		if (!equals)
			continue;
		*equals = '\0';
		if (g_str_equal(g_strstrip(*pair), key))
			found = g_strstrip(equals + 1);
	}

	g_autofree char *decoded = found ? g_uri_unescape_string(found, NULL) : NULL;

	return copy_value(decoded ?: found);
}

struct environment *environment_parse(const char *bytes, size_t size, bool is_whole)
{
	struct environment *environment =
		g_atomic_rc_box_alloc0(sizeof(*environment) + label_table_size() * sizeof(char *));
	const char *attributes = find_variable(bytes, size, ATTRIBUTES_VARIABLE);

	environment->is_whole = is_whole;
	for (unsigned row = 0, n_rows = label_table_size(); row < n_rows; row++) {
		const struct label *label = &label_table[row];
		char **value = &environment->values[row];

		if (label->variable)
			*value = copy_value(find_variable(bytes, size, label->variable));
		/*
		 * The variable overrules the attribute, and may be in the part that was not read.
		 */
		if (!*value && label->attribute && attributes && (is_whole || !label->variable))
			*value = find_attribute(attributes, label->attribute);
	}
	return environment;
}

struct environment *environment_ref(struct environment *environment)
{
	return environment ? g_atomic_rc_box_acquire(environment) : NULL;
}

static void clear_environment(void *pointer)
{
	struct environment *environment = pointer;

	for (unsigned row = 0, n_rows = label_table_size(); row < n_rows; row++)
		g_free(environment->values[row]);
}

void environment_unref(struct environment *environment)
{
	if (environment)
		g_atomic_rc_box_release_full(environment, clear_environment);
}
