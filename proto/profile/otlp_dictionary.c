/* The tables that all the profiles of an OTLP request share, and the meaning of their attributes.
 */
#include "tally/profile/otlp.h"

static bool is_index(int32_t index, size_t n_rows)
{
	return !index || (index > 0 && (size_t)index < n_rows);
}

static bool are_indexes(const int32_t *indexes, size_t n_indexes, size_t n_rows)
{
	for (size_t i = 0; i < n_indexes; i++)
		if (indexes[i] < 0 || (size_t)indexes[i] >= n_rows)
			return false;
	return true;
}

static bool is_valid_location(const Otlp__Dictionary *dictionary, const Otlp__Location *location)
{
	for (size_t i = 0; i < location->n_lines; i++)
		if (!is_index(location->lines[i]->function_index, dictionary->n_function_table))
			return false;
	return is_index(location->mapping_index, dictionary->n_mapping_table) &&
	       are_indexes(location->attribute_indices, location->n_attribute_indices,
			   dictionary->n_attribute_table);
}

static bool is_valid_function(const Otlp__Function *function, size_t n_strings)
{
	return is_index(function->name_strindex, n_strings) &&
	       is_index(function->system_name_strindex, n_strings) &&
	       is_index(function->filename_strindex, n_strings);
}

static bool refuse(const char *table, size_t row, GError **error)
{
	return tally_fail(error, TALLY_ERROR_INVALID,
			  "entry %zu of the %s table refers to something that the dictionary "
			  "lacks\n  " TALLY_OTLP_VERSION,
			  row, table);
}

bool tally_otlp_check(Otlp__Dictionary *dictionary, GError **error)
{
	if (!dictionary || !dictionary->n_string_table || *dictionary->string_table[0])
		return tally_fail(error, TALLY_ERROR_INVALID,
				  "the request has no dictionary whose first string is empty\n"
				  "  " TALLY_OTLP_VERSION);
	for (size_t i = 0; i < dictionary->n_string_table; i++)
		if (strlen(dictionary->string_table[i]) > TALLY_MAX_STRING_BYTES)
			dictionary->string_table[i][TALLY_MAX_STRING_BYTES] = '\0';
	for (size_t i = 0; i < dictionary->n_mapping_table; i++) {
		const Otlp__Mapping *mapping = dictionary->mapping_table[i];

		if (!is_index(mapping->filename_strindex, dictionary->n_string_table) ||
		    !are_indexes(mapping->attribute_indices, mapping->n_attribute_indices,
				 dictionary->n_attribute_table))
			return refuse("mapping", i, error);
	}
	for (size_t i = 0; i < dictionary->n_function_table; i++)
		if (!is_valid_function(dictionary->function_table[i], dictionary->n_string_table))
			return refuse("function", i, error);
	for (size_t i = 0; i < dictionary->n_location_table; i++)
		if (!is_valid_location(dictionary, dictionary->location_table[i]))
			return refuse("location", i, error);
	for (size_t i = 0; i < dictionary->n_stack_table; i++)
		if (!are_indexes(dictionary->stack_table[i]->location_indices,
				 dictionary->stack_table[i]->n_location_indices,
				 dictionary->n_location_table))
			return refuse("stack", i, error);
	return true;
}

const char *tally_otlp_string(const Otlp__Dictionary *dictionary, int32_t index)
{
	return is_index(index, dictionary->n_string_table) ? dictionary->string_table[index] : "";
}

const char *tally_otlp_text(const Otlp__Dictionary *dictionary, const Otlp__AnyValue *value)
{
	if (value && value->value_case == OTLP__ANY_VALUE__VALUE_STRING_VALUE)
		return value->string_value;
	if (value && value->value_case == OTLP__ANY_VALUE__VALUE_STRING_VALUE_STRINDEX)
		return tally_otlp_string(dictionary, value->string_value_strindex);
	return "";
}

const char *tally_otlp_label(const char *key)
{
	static const struct tally_label names[] = {
		{ "host.name", "host" },
		{ "process.executable.name", TALLY_PROCESS_LABEL },
		{ "thread.name", "thread" },
		{ "container.id", "container" },
		{ "k8s.namespace.name", "namespace" },
		{ "k8s.pod.uid", "pod" },
		{ "k8s.pod.name", "pod_name" },
		{ "k8s.container.name", "container_name" },
		/* These may hold secrets. */
		{ "process.command_line", "" },
		{ "process.command_args", "" },
	};

	for (size_t i = 0; i < G_N_ELEMENTS(names); i++)
		if (g_str_equal(key, names[i].name))
			return names[i].value;
	return key;
}

const Otlp__ValueType *tally_otlp_measure(const Otlp__Dictionary *dictionary,
					  const Otlp__Profile *profile)
{
	static const Otlp__ValueType none = OTLP__VALUE_TYPE__INIT;
	const Otlp__ValueType *own = profile->sample_type ?: &none, *period = profile->period_type;
	const char *name = tally_otlp_string(dictionary, own->type_strindex);
	bool counts =
		tally_column_is_of_samples(name) ||
		(tally_column_is_of_cpu(name) &&
		 g_str_equal(tally_otlp_string(dictionary, own->unit_strindex), TALLY_UNIT_COUNT));

	return counts && profile->period > 0 && period && period->type_strindex ? period : own;
}
