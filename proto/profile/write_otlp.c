/*
 * A profile as an OTLP export request, with a resource for each host and service. Concatenated
 * messages merge, so rows are packed one at a time. An id in tables.h is an index here.
 */
#include "proto/profile/format.h"
#include "proto/profile/pprof_columns.h"
#include "proto/profile/tables.h"
#include "tally/base/message.h"
#include "tally/base/text.h"
#include "tally/base/varint.h"
#include "tally/base/version.h"
#include "tally/profile/otlp.h"

#define SERVICE_LABEL "service_name"
#define HOST_LABEL "host"

/* The numbers of the fields whose messages are put together from parts. */
enum { RESOURCE_PROFILES = 1, DICTIONARY = 2, SCOPE_PROFILES = 2, PROFILES = 2 };

struct resource {
	char *host, *service;
	GString *profile;
};

struct writer {
	const struct tally_render *render;
	GString *dictionary;
	GHashTable *strings, *attributes, *stacks; /* to their indexes */
	GHashTable *resources_by_key;
	GPtrArray *resources;
	size_t sample_bytes;
};

static void append_field(GString *out, unsigned number, const GString *message)
{
	tally_varint_append(out, number << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED);
	tally_varint_append(out, message->len);
	g_string_append_len(out, message->str, (gssize)message->len);
}

/* Appends one row, given by its address, to a table of the dictionary. */
#define ADD_ROW(writer, table, row)                                                                \
	do {                                                                                       \
		Otlp__Dictionary part = OTLP__DICTIONARY__INIT;                                    \
		__typeof__(*part.table) rows[] = { row };                                          \
                                                                                                   \
		part.n_##table = 1;                                                                \
		part.table = rows;                                                                 \
		tally_message_append((writer)->dictionary, &part.base);                            \
	} while (0)

/* The index of these bytes. It is true if they are new, and the caller must add their row. */
static bool intern(GHashTable *table, const void *key, size_t size, int32_t *index)
{
	g_autoptr(GBytes) bytes = g_bytes_new(key, size);
	void *known;

	if (g_hash_table_lookup_extended(table, bytes, NULL, &known)) {
		*index = GPOINTER_TO_INT(known);
		return false;
	}
	*index = (int32_t)g_hash_table_size(table);
	return g_hash_table_insert(table, g_steal_pointer(&bytes), GINT_TO_POINTER(*index));
}

static int32_t string_of(struct writer *writer, const char *text)
{
	int32_t index;

	if (intern(writer->strings, text, strlen(text), &index))
		ADD_ROW(writer, string_table, (char *)text);
	return index;
}

static Otlp__AnyValue text_value(const char *text)
{
	Otlp__AnyValue value = OTLP__ANY_VALUE__INIT;

	value.value_case = OTLP__ANY_VALUE__VALUE_STRING_VALUE;
	value.string_value = (char *)text;
	return value;
}

static int32_t attribute_of(struct writer *writer, const char *key, const char *text)
{
	g_autofree char *pair = g_strconcat(key, "=", text, NULL);
	Otlp__Attribute attribute = OTLP__ATTRIBUTE__INIT;
	Otlp__AnyValue value = text_value(text);
	int32_t index;

	if (!intern(writer->attributes, pair, strlen(pair), &index))
		return index;
	attribute.key_strindex = string_of(writer, key);
	attribute.value = *key ? &value : NULL;
	ADD_ROW(writer, attribute_table, &attribute);
	return index;
}

static int32_t stack_of(struct writer *writer, const uint64_t *locations, size_t n_locations)
{
	g_autofree int32_t *indexes = g_new(int32_t, n_locations + 1);
	Otlp__Stack stack = OTLP__STACK__INIT;
	int32_t index;

	for (size_t i = 0; i < n_locations; i++)
		indexes[i] = (int32_t)locations[i];
	stack.location_indices = indexes;
	stack.n_location_indices = n_locations;
	if (intern(writer->stacks, indexes, n_locations * sizeof(*indexes), &index))
		ADD_ROW(writer, stack_table, &stack);
	return index;
}

static void add_empty_rows(struct writer *writer)
{
	static uint8_t zeros[16];
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;
	Otlp__Location location = OTLP__LOCATION__INIT;
	Otlp__Function function = OTLP__FUNCTION__INIT;
	Otlp__Link link = OTLP__LINK__INIT;

	link.trace_id = (ProtobufCBinaryData){ 16, zeros };
	link.span_id = (ProtobufCBinaryData){ 8, zeros };
	string_of(writer, "");
	attribute_of(writer, "", "");
	stack_of(writer, NULL, 0);
	ADD_ROW(writer, mapping_table, &mapping);
	ADD_ROW(writer, location_table, &location);
	ADD_ROW(writer, function_table, &function);
	ADD_ROW(writer, link_table, &link);
}

static void add_mapping(struct writer *writer, const struct table_mapping *row)
{
	Otlp__Mapping mapping = OTLP__MAPPING__INIT;
	int32_t build_id;

	mapping.memory_start = row->start;
	mapping.memory_limit = row->limit;
	mapping.file_offset = row->offset;
	mapping.filename_strindex = string_of(writer, row->file);
	/* Tally's own id for a file that has none starts with x, and an import's may be any text.
	 */
	if (*row->build_id && !row->build_id[strspn(row->build_id, "0123456789abcdefABCDEF")]) {
		build_id = attribute_of(writer, TALLY_OTLP_BUILD_ID, row->build_id);
		mapping.attribute_indices = &build_id;
		mapping.n_attribute_indices = 1;
	}
	ADD_ROW(writer, mapping_table, &mapping);
}

static void add_function(struct writer *writer, const struct table_function *row)
{
	Otlp__Function function = OTLP__FUNCTION__INIT;

	function.name_strindex = string_of(writer, row->name);
	function.system_name_strindex = string_of(writer, row->symbol);
	function.filename_strindex = string_of(writer, row->source_file);
	function.start_line = (int64_t)row->start_line;
	ADD_ROW(writer, function_table, &function);
}

static void add_location(struct writer *writer, const Tables *tables,
			 const struct table_location *row)
{
	static const char *const types[KIND_PROCESS + 1] = {
		[KIND_USER] = "native", [KIND_KERNEL] = "kernel", [KIND_PYTHON] = "cpython",
		[KIND_RUBY] = "ruby",	[KIND_PHP] = "php",	  [KIND_JAVA] = "jvm",
		[KIND_JS] = "v8js",
	};
	g_autoptr(GPtrArray) lines = g_ptr_array_new_with_free_func(g_free);
	Otlp__Location location = OTLP__LOCATION__INIT;
	int32_t type;

	for (uint32_t at = row->line; at;) {
		const struct table_line *known = tables_row(&tables->lines, at);
		Otlp__Line *line = g_new(Otlp__Line, 1);

		otlp__line__init(line);
		line->function_index = (int32_t)known->function;
		line->line = known->line;
		g_ptr_array_add(lines, line);
		at = known->caller;
	}
	location.mapping_index = (int32_t)row->mapping;
	location.address = row->address;
	location.lines = (Otlp__Line **)lines->pdata;
	location.n_lines = lines->len;
	if (types[row->kind]) {
		type = attribute_of(writer, TALLY_OTLP_FRAME_TYPE, types[row->kind]);
		location.attribute_indices = &type;
		location.n_attribute_indices = 1;
	}
	ADD_ROW(writer, location_table, &location);
}

static bool may_go_on(const struct writer *writer)
{
	return render_may_go_on(writer->render, &(GString){ .len = writer->dictionary->len +
								   writer->sample_bytes });
}

static void add_tables(struct writer *writer, const Tables *tables)
{
	for (uint32_t id = 1; id <= tables->mappings.n_rows && may_go_on(writer); id++)
		add_mapping(writer, tables_row(&tables->mappings, id));
	for (uint32_t id = 1; id <= tables->functions.n_rows && may_go_on(writer); id++)
		add_function(writer, tables_row(&tables->functions, id));
	for (uint32_t id = 1; id <= tables->locations.n_rows && may_go_on(writer); id++)
		add_location(writer, tables, tables_row(&tables->locations, id));
}

static void resource_free(void *data)
{
	struct resource *resource = data;

	g_free(resource->host);
	g_free(resource->service);
	g_string_free(resource->profile, true);
	g_free(resource);
}

static struct resource *resource_of(struct writer *writer, const struct tally_label_set *labels)
{
	const char *host = tally_label_set_value(labels, HOST_LABEL);
	const char *service = tally_label_set_value(labels, SERVICE_LABEL);
	g_autofree char *key = g_strdup_printf("%zu %s%s", strlen(host), host, service);
	int32_t index;

	if (intern(writer->resources_by_key, key, strlen(key), &index)) {
		struct resource made = { g_strdup(host), g_strdup(service), g_string_new(NULL) };

		g_ptr_array_add(writer->resources, g_memdup2(&made, sizeof(made)));
	}
	return writer->resources->pdata[index];
}

static void add_sample(struct writer *writer, const struct table_sample *row)
{
	g_autofree int32_t *attributes = g_new(int32_t, row->labels.n_labels + 1);
	GString *out = resource_of(writer, &row->labels)->profile;
	Otlp__Profile part = OTLP__PROFILE__INIT;
	Otlp__Sample sample = OTLP__SAMPLE__INIT;
	int64_t value;

	for (size_t i = 0; i < row->labels.n_labels; i++) {
		const struct tally_label *label = &row->labels.labels[i];

		if (!g_str_equal(label->name, HOST_LABEL) &&
		    !g_str_equal(label->name, SERVICE_LABEL))
			attributes[sample.n_attribute_indices++] =
				attribute_of(writer, label->name, label->value);
	}
	sample.attribute_indices = attributes;
	sample.stack_index = stack_of(writer, row->locations, row->n_locations);
	sample.values = &value;
	sample.n_values = part.n_samples = 1;
	part.samples = &(Otlp__Sample *){ &sample };
	/* Samples add up, so a value past 63 bits takes several. */
	for (u128 left = row->value[writer->render->value]; left && may_go_on(writer);
	     left -= value) {
		value = (int64_t)MIN(left, INT64_MAX);
		writer->sample_bytes += protobuf_c_message_get_packed_size(&part.base);
		tally_message_append(out, &part.base);
	}
}

static void append_measure(struct writer *writer, GString *out, const TallyProfile *profile)
{
	const struct tally_render *render = writer->render;
	bool of_samples = render->value == VALUE_SAMPLES;
	/* A decoder refuses the whole request for one string that is not UTF-8. */
	g_autofree char *name = tally_text_utf8(column_of_event(render->event));
	g_autofree char *unit = tally_text_utf8(render_unit(profile, render, VALUE_WEIGHT));
	Otlp__ValueType type = OTLP__VALUE_TYPE__INIT;
	Otlp__Profile part = OTLP__PROFILE__INIT;

	type.type_strindex = string_of(writer, of_samples ? "samples" : name);
	type.unit_strindex = string_of(writer, of_samples ? TALLY_UNIT_COUNT : unit);
	part.sample_type = &type;
	part.time_unix_nano = render->data_from_ns ?: render->from_ns;
	part.duration_nano = render->duration_ns;
	tally_message_append(out, &part.base);
}

/* Those whose text is empty are left out. Returns how many are left. */
static size_t fill_pairs(Otlp__KeyValue **list, Otlp__KeyValue *pairs, Otlp__AnyValue *values,
			 const struct tally_label *labels, size_t n_labels)
{
	size_t n = 0;

	for (size_t i = 0; i < n_labels; i++) {
		if (!*labels[i].value)
			continue;
		otlp__key_value__init(&pairs[n]);
		values[n] = text_value(labels[i].value);
		pairs[n].key = (char *)labels[i].name;
		pairs[n].value = &values[n];
		list[n] = &pairs[n];
		n++;
	}
	return n;
}

static void append_resource(GString *out, const struct resource *resource, const char *audit)
{
	const struct tally_label labels[] = { { "host.name", resource->host },
					      { "service.name", resource->service } };
	g_autoptr(GString) inner = g_string_new(NULL), outer = g_string_new(NULL);
	Otlp__ResourceProfiles resource_part = OTLP__RESOURCE_PROFILES__INIT;
	Otlp__ScopeProfiles scope_part = OTLP__SCOPE_PROFILES__INIT;
	Otlp__Resource attributes = OTLP__RESOURCE__INIT;
	Otlp__Scope scope = OTLP__SCOPE__INIT;
	Otlp__KeyValue pairs[G_N_ELEMENTS(labels)], *list[G_N_ELEMENTS(labels)];
	Otlp__AnyValue values[G_N_ELEMENTS(labels)];

	scope.name = TALLY_OTLP_SCOPE;
	scope.version = TALLY_VERSION;
	scope.attributes = attributes.attributes = list;
	scope.n_attributes =
		fill_pairs(list, pairs, values, &(struct tally_label){ "tally.audit", audit }, 1);
	scope_part.scope = &scope;
	tally_message_append(inner, &scope_part.base);
	append_field(inner, PROFILES, resource->profile);
	attributes.n_attributes = fill_pairs(list, pairs, values, labels, G_N_ELEMENTS(labels));
	resource_part.resource = &attributes;
	tally_message_append(outer, &resource_part.base);
	append_field(outer, SCOPE_PROFILES, inner);
	append_field(out, RESOURCE_PROFILES, outer);
}

static GHashTable *table_new(void)
{
	return g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
				     NULL);
}

void write_otlp(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GHashTable) strings = table_new(), attributes = table_new();
	g_autoptr(GHashTable) stacks = table_new(), by_key = table_new();
	g_autoptr(GPtrArray) resources = g_ptr_array_new_with_free_func(resource_free);
	g_autoptr(GString) dictionary = g_string_new(NULL);
	g_auto(GStrv) heading = heading_lines(profile, render);
	g_autofree char *audit = g_strjoinv("\n", heading);
	g_auto(Tables) tables = tables_of(profile);
	struct writer writer = {
		render, dictionary, strings, attributes, stacks, by_key, resources
	};
	struct table_sample row = { 0 };

	add_empty_rows(&writer);
	add_tables(&writer, &tables);
	while (may_go_on(&writer) && tables_next_sample(&tables, SIDE_MAIN, &row))
		add_sample(&writer, &row);
	if (!resources->len)
		resource_of(&writer, &(struct tally_label_set){ 0 });
	for (size_t i = 0; i < resources->len; i++) {
		struct resource *resource = resources->pdata[i];

		append_measure(&writer, resource->profile, profile);
		/* The audit is of them all. */
		append_resource(out, resource, i ? "" : audit);
	}
	append_field(out, DICTIONARY, dictionary);
}
