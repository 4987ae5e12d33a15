/*
 * A profile in pprof's format, with the audit in its comments. Concatenated messages merge, so
 * each table's rows are packed and compressed one at a time, and no copy of the whole is held.
 */
#include "pprof.pb-c.h"
#include "proto/profile/format.h"
#include "proto/profile/tables.h"
#include "tally/base/gzip.h"
#include "tally/base/message.h"
#include "tally/base/text.h"

#define RESCALE 1000

/* pprof sums in 64 signed bits, and a diff holds each total twice. */
#define MAX_TOTAL (INT64_MAX / 2)

struct column {
	u128 divisor;
	unsigned rescales;
	long double base_total;	   /* once it is scaled to compare with the selection */
	u128 running[TALLY_SIDES]; /* the exact sum so far */
};

struct writer {
	GString *out, *packed;
	const struct tally_render *render;
	TallyGzip *gzip;     /* NULL for the bare message */
	GHashTable *strings; /* to their indexes */
	GArray *lines, *labels;
	GPtrArray *pointers; /* to the rows of one of those two */
	struct column columns[TALLY_VALUES];
};

static void emit(struct writer *writer, const Pprof__Profile *part)
{
	tally_message_append(writer->gzip ? g_string_truncate(writer->packed, 0) : writer->out,
			     &part->base);
	if (writer->gzip)
		tally_gzip_write(writer->gzip, writer->packed->str, writer->packed->len);
}

static uint64_t emit_string(struct writer *writer, const char *text)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	ProtobufCBinaryData bytes = tally_bytes(text);
	size_t index = g_hash_table_size(writer->strings);
	void *known;

	if (g_hash_table_lookup_extended(writer->strings, text, NULL, &known))
		return GPOINTER_TO_SIZE(known);
	g_hash_table_insert(writer->strings, g_strdup(text), GSIZE_TO_POINTER(index));
	part.n_strings = 1;
	part.strings = &bytes;
	emit(writer, &part);
	return index;
}

static void emit_comment(struct writer *writer, const char *text)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	uint64_t comment = emit_string(writer, text);

	part.n_comments = 1;
	part.comments = &comment;
	emit(writer, &part);
}

static void emit_column(struct writer *writer, const TallyProfile *profile, enum tally_value value,
			const struct tally_render *render)
{
	static const char *const times[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds" };
	/* pprof's strings are UTF-8, and a strict decoder refuses a file that has any other. */
	g_autofree char *name = tally_text_utf8(value == VALUE_SAMPLES ? "samples" : render->event);
	g_autofree char *given_unit = tally_text_utf8(render_unit(profile, render, value));
	const char *unit = given_unit;
	struct column *column = &writer->columns[value];
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Column type = PPROF__COLUMN__INIT;
	g_autofree char *rescaled = NULL;
	u128 total = tally_profile_total(profile, SIDE_MAIN, value);

	column->base_total = render->base_scale
				     ? render->base_scale * (long double)tally_profile_total(
								    profile, SIDE_BASE, value)
				     : total;
	for (column->divisor = 1;
	     total / column->divisor > (profile->compared ? MAX_TOTAL : INT64_MAX) ||
	     (profile->compared && column->base_total / column->divisor > MAX_TOTAL);
	     column->divisor *= RESCALE)
		column->rescales++;
	if (strcmp(unit, times[0]) == 0 && column->rescales < G_N_ELEMENTS(times))
		unit = times[column->rescales];
	else if (column->rescales)
		unit = rescaled = g_strdup_printf("%s*1e%u", unit, 3 * column->rescales);
	else if (value == VALUE_SAMPLES)
		unit = TALLY_UNIT_COUNT;
	if (column->rescales) {
		g_autofree char *comment = g_strdup_printf(
			"%s is in %s, to fit 64 bits; its exact total is %s", name, unit,
			tally_digits(tally_profile_total(profile, SIDE_MAIN, value)).text);

		emit_comment(writer, comment);
	}
	type.name = emit_string(writer, name);
	type.unit = emit_string(writer, unit);
	part.n_columns = 1;
	part.columns = &(Pprof__Column *){ &type };
	part.default_column = value == render->value ? type.name : 0;
	emit(writer, &part);
}

static void emit_mapping(struct writer *writer, uint32_t id, const struct table_mapping *row)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;

	mapping.id = id;
	mapping.start = row->start;
	mapping.limit = row->limit;
	mapping.offset = row->offset;
	mapping.file = emit_string(writer, row->file);
	mapping.build_id = emit_string(writer, row->build_id);
	mapping.has_functions = true;
	mapping.has_files = row->has_files;
	mapping.has_lines = row->has_lines;
	mapping.has_inlined = row->has_inlined;
	part.n_mappings = 1;
	part.mappings = &(Pprof__Mapping *){ &mapping };
	emit(writer, &part);
}

static void emit_function(struct writer *writer, uint32_t id, const struct table_function *row)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Function function = PPROF__FUNCTION__INIT;

	function.id = id;
	function.name = emit_string(writer, row->name);
	/* pprof takes a name that equals its symbol for raw C++, and cuts out its brackets. */
	if (!g_str_equal(row->name, row->symbol) || !strpbrk(row->name, "<[:"))
		function.symbol = emit_string(writer, row->symbol);
	function.source_file = emit_string(writer, row->source_file);
	function.start_line = row->start_line;
	part.n_functions = 1;
	part.functions = &(Pprof__Function *){ &function };
	emit(writer, &part);
}

/* protobuf-c wants a pointer to each of a list's messages. */
static void *point_to_rows(struct writer *writer, GArray *rows)
{
	g_ptr_array_set_size(writer->pointers, 0);
	for (size_t i = 0; i < rows->len; i++)
		g_ptr_array_add(writer->pointers, rows->data + i * g_array_get_element_size(rows));
	return writer->pointers->pdata;
}

static void emit_location(struct writer *writer, const Tables *tables, uint32_t id)
{
	const struct table_location *row = tables_row(&tables->locations, id);
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;

	g_array_set_size(writer->lines, 0);
	for (uint32_t at = row->line; at;) {
		const struct table_line *known = tables_row(&tables->lines, at);

		line.function = known->function;
		line.line = known->line;
		g_array_append_val(writer->lines, line);
		at = known->caller;
	}
	location.id = id;
	location.mapping = row->mapping;
	location.address = row->address;
	location.n_lines = writer->lines->len;
	location.lines = point_to_rows(writer, writer->lines);
	part.n_locations = 1;
	part.locations = &(Pprof__Location *){ &location };
	emit(writer, &part);
}

static bool may_go_on(const struct writer *writer)
{
	return render_may_go_on(writer->render, writer->out);
}

static void emit_tables(struct writer *writer, const Tables *tables)
{
	/* Given no mapping, pprof makes one up and looks for its file. */
	if (!tables->mappings.n_rows)
		emit_mapping(writer, 1, &(struct table_mapping){ "", "" });
	for (uint32_t id = 1; id <= tables->mappings.n_rows && may_go_on(writer); id++)
		emit_mapping(writer, id, tables_row(&tables->mappings, id));
	for (uint32_t id = 1; id <= tables->functions.n_rows && may_go_on(writer); id++)
		emit_function(writer, id, tables_row(&tables->functions, id));
	for (uint32_t id = 1; id <= tables->locations.n_rows && may_go_on(writer); id++)
		emit_location(writer, tables, id);
}

/*
 * Rounds the running sum and not each value, so that the total loses less than one unit. A base is
 * scaled and negated, as pprof's own -diff_base would.
 */
static int64_t next_value(struct column *column, const TallyProfile *profile, enum tally_side side,
			  enum tally_value value, u128 self)
{
	u128 before = column->running[side], after = before + self;
	long double scale;

	column->running[side] = after;
	if (side == SIDE_MAIN)
		return column->rescales ? after / column->divisor - before / column->divisor : self;
	if (!self)
		return 0;
	scale = column->base_total / column->divisor /
		tally_profile_total(profile, SIDE_BASE, value);
	return (int64_t)(before * scale + 0.5L) - (int64_t)(after * scale + 0.5L);
}

static void add_label(struct writer *writer, const char *name, const char *value)
{
	Pprof__Label label = PPROF__LABEL__INIT;

	label.name = emit_string(writer, name);
	label.text = emit_string(writer, value);
	g_array_append_val(writer->labels, label);
}

static void emit_samples(struct writer *writer, Tables *tables, enum tally_side side)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	struct table_sample row = { 0 };
	int64_t values[TALLY_VALUES];

	part.n_samples = 1;
	part.samples = &(Pprof__Sample *){ &sample };
	sample.n_values = TALLY_VALUES;
	sample.values = values;
	while (may_go_on(writer) && tables_next_sample(tables, side, &row)) {
		values[0] = next_value(&writer->columns[VALUE_SAMPLES], tables->layout.profile,
				       side, VALUE_SAMPLES, row.value[VALUE_SAMPLES]);
		values[1] = next_value(&writer->columns[VALUE_WEIGHT], tables->layout.profile, side,
				       VALUE_WEIGHT, row.value[VALUE_WEIGHT]);
		sample.locations = row.locations;
		sample.n_locations =
			MIN(row.n_locations, writer->render->max_locations ?: SIZE_MAX);
		g_array_set_size(writer->labels, 0);
		for (size_t i = 0; i < row.labels.n_labels; i++)
			add_label(writer, row.labels.labels[i].name, row.labels.labels[i].value);
		if (side == SIDE_BASE)
			add_label(writer, "pprof::base", "true");
		sample.n_labels = writer->labels->len;
		sample.labels = point_to_rows(writer, writer->labels);
		emit(writer, &part);
	}
}

void write_pprof(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GString) packed = g_string_new(NULL);
	g_autoptr(GHashTable) strings =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GArray) lines = g_array_new(false, false, sizeof(Pprof__Line));
	g_autoptr(GArray) labels = g_array_new(false, false, sizeof(Pprof__Label));
	g_autoptr(GPtrArray) pointers = g_ptr_array_new();
	g_auto(GStrv) heading = heading_lines(profile, render);
	g_auto(Tables) tables = tables_of(profile);
	TallyGzip *gzip = render->uncompressed ? NULL : tally_gzip_begin(out);
	struct writer writer = { out, packed, render, gzip, strings, lines, labels, pointers };
	Pprof__Profile times = PPROF__PROFILE__INIT;

	emit_string(&writer, "");
	times.start_unix_ns = render->data_from_ns ?: render->from_ns;
	times.duration_ns = render->duration_ns;
	emit(&writer, &times);
	for (char **line = heading; *line; line++)
		emit_comment(&writer, *line);
	emit_column(&writer, profile, VALUE_SAMPLES, render);
	emit_column(&writer, profile, VALUE_WEIGHT, render);
	emit_tables(&writer, &tables);
	emit_samples(&writer, &tables, SIDE_MAIN);
	if (profile->compared)
		emit_samples(&writer, &tables, SIDE_BASE);
	if (gzip)
		tally_gzip_end(gzip);
}
