/* The rules for labels' names, and the decoding of a batch's labels and label sets. */
#include <stdlib.h>

#include "proto/wire/decode.h"

#define N_CONTEXT_LABELS 5

/* Those of a version 1 Context, in the order of its fields. */
static const char *const context_labels[N_CONTEXT_LABELS] = { "comm", "cgroup", "unit", "container",
							      "pod" };

const char *const tally_version_1_labels[] = { "cgroup", "comm", "container", TALLY_CPU_LABEL,
					       "pod",	 "unit", NULL };

/* A sample label, and where each label set has its value. */
struct column {
	const char *name;
	size_t index;
};

bool tally_label_is_builtin(const char *name)
{
	return g_strv_contains((const char *const[]){ "host", "agent", "capture", NULL }, name);
}

bool tally_label_name_is_valid(const char *name)
{
	return *name && !g_ascii_isdigit(*name) &&
	       !name[strspn(name, G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_")];
}

/* Newer sample labels are not reserved, since users may already have labels of those names. */
static bool is_reserved(const char *name)
{
	return tally_label_is_builtin(name) || g_strv_contains(tally_version_1_labels, name);
}

bool tally_label_check(const char *name, const char *value, GError **error)
{
	if (strlen(name) > TALLY_MAX_LABEL_BYTES || strlen(value) > TALLY_MAX_LABEL_BYTES)
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "label '%.40s' has a name or value of more than %d bytes", name,
				  TALLY_MAX_LABEL_BYTES);
	if (!tally_label_name_is_valid(name))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "'%s' is not a label's name\n  use letters, digits and _, and no "
				  "digit first",
				  name);
	if (is_reserved(name))
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "Tally sets the label '%s' itself\n  choose another name", name);
	return true;
}

static bool is_among(Tally__Label *const *labels, size_t n_labels, const char *name)
{
	for (size_t i = 0; i < n_labels; i++)
		if (g_str_equal(name, tally_str(labels[i]->name)))
			return true;
	return false;
}

/* A process that pushes may have one of these, such as "pod", for all its samples. */
static bool is_context_label(const char *name)
{
	return g_strv_contains(tally_version_1_labels, name) && !g_str_equal(name, TALLY_CPU_LABEL);
}

static bool check_own_labels(const Tally__Batch *message, GError **error)
{
	if (message->n_labels > TALLY_MAX_LABELS)
		return refuse(error, "it has more than %d labels", TALLY_MAX_LABELS);
	for (size_t i = 0; i < message->n_labels; i++) {
		const Tally__Label *label = message->labels[i];
		const char *name = tally_str(label->name);

		if (!decode_check_name(label->name, "a label's name", error) ||
		    !decode_check_name(label->value, "a label's value", error) ||
		    (!(message->pushed && is_context_label(name)) &&
		     !tally_label_check(name, tally_str(label->value), error)))
			return false;
		if (is_among(message->labels, i, name))
			return refuse(error, "it has the label '%s' twice", name);
	}
	return true;
}

static bool check_sample_labels(const Tally__Batch *message, GError **error)
{
	if (message->n_label_names > TALLY_MAX_LABELS)
		return refuse(error, "its samples have more than %d labels", TALLY_MAX_LABELS);
	if (message->n_label_names ? message->n_label_values % message->n_label_names
				   : message->n_label_values)
		return refuse(error, "its label_values are not one for each name and label set");
	for (size_t i = 0; i < message->n_label_names; i++) {
		const char *name = tally_str(message->label_names[i]);

		if (!decode_check_name(message->label_names[i], "a label's name", error))
			return false;
		if (!tally_label_name_is_valid(name) || tally_label_is_builtin(name))
			return refuse(error, "'%.40s' cannot be a label of its samples", name);
		if (is_among(message->labels, message->n_labels, name))
			return refuse(error, "the label '%s' is both its own and its samples'",
				      name);
	}
	return true;
}

static int compare_columns(const void *a, const void *b)
{
	return strcmp(((const struct column *)a)->name, ((const struct column *)b)->name);
}

/* Sorts the columns, which have room for one more, and lists their names with "cpu" among them. */
static bool read_names(TallyBatch *batch, struct column *columns, size_t n, GError **error)
{
	const char **names = decode_new_table(batch, n + 2, sizeof(*names), error);

	if (!names)
		return false;
	columns[n] = (struct column){ TALLY_CPU_LABEL, n };
	qsort(columns, n + 1, sizeof(*columns), compare_columns);
	for (size_t i = 0; i <= n; i++) {
		if (i && g_str_equal(columns[i].name, columns[i - 1].name))
			return refuse(error, "its samples have the label '%s' twice",
				      columns[i].name);
		names[i] = columns[i].name;
	}
	names[n + 1] = NULL;
	batch->sample_labels = names;
	return true;
}

/* `values` has one index of the strings for each of the `n` columns but "cpu". */
static bool read_set(TallyBatch *batch, const struct column *columns, size_t n,
		     const uint32_t *values, struct tally_label_set *set, GError **error)
{
	struct tally_label labels[TALLY_MAX_LABELS];
	size_t n_labels = 0;

	for (const struct column *column = columns; column <= columns + n; column++) {
		const char *value = column->index < n
					    ? decode_string(batch->message, values[column->index])
					    : "";

		if (!value)
			return refuse(error, "a label set refers to no string");
		if (*value)
			labels[n_labels++] = (struct tally_label){ column->name, value };
	}

	struct tally_label *kept = decode_new_table(batch, n_labels, sizeof(*kept), error);

	if (!kept)
		return false;
	*set = (struct tally_label_set){ memcpy(kept, labels, n_labels * sizeof(*kept)), n_labels };
	return true;
}

static bool read_contexts(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	struct column columns[N_CONTEXT_LABELS + 1];
	struct tally_label_set *sets =
		decode_new_table(batch, message->n_contexts, sizeof(*sets), error);

	for (size_t i = 0; i < N_CONTEXT_LABELS; i++)
		columns[i] = (struct column){ context_labels[i], i };
	if (!sets || !read_names(batch, columns, N_CONTEXT_LABELS, error))
		return false;
	for (size_t i = 0; i < message->n_contexts; i++) {
		const Tally__Context *from = message->contexts[i];
		const uint32_t values[] = { from->comm, from->cgroup, from->unit, from->container,
					    from->pod };

		if (!read_set(batch, columns, N_CONTEXT_LABELS, values, &sets[i], error))
			return false;
	}
	batch->label_sets = sets;
	batch->n_label_sets = message->n_contexts;
	return true;
}

static bool read_label_sets(TallyBatch *batch, GError **error)
{
	const Tally__Batch *message = batch->message;
	size_t n = message->n_label_names, n_sets = n ? message->n_label_values / n : 1;
	struct column columns[TALLY_MAX_LABELS + 1];
	struct tally_label_set *sets = decode_new_table(batch, n_sets, sizeof(*sets), error);

	for (size_t i = 0; i < n; i++)
		columns[i] = (struct column){ tally_str(message->label_names[i]), i };
	if (!sets || !read_names(batch, columns, n, error))
		return false;
	for (size_t i = 0; i < n_sets; i++)
		if (!read_set(batch, columns, n, n ? &message->label_values[i * n] : NULL, &sets[i],
			      error))
			return false;
	batch->label_sets = sets;
	batch->n_label_sets = n_sets;
	return true;
}

bool decode_labels(TallyBatch *batch, GError **error)
{
	if (!check_own_labels(batch->message, error))
		return false;
	if (batch->message->version == 1)
		return read_contexts(batch, error);
	return check_sample_labels(batch->message, error) && read_label_sets(batch, error);
}
