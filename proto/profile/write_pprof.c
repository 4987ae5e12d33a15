/*
 * A profile in pprof's format, with the audit in its comments. Concatenated messages merge, so
 * each table's rows are packed and compressed one at a time, and no copy of the whole is held.
 */
#include "pprof.pb-c.h"
#include "proto/profile/format.h"
#include "tally/base/gzip.h"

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
	TallyGzip *gzip;
	uint64_t n_strings;
	struct column columns[TALLY_VALUES];
};

static void emit(struct writer *writer, const Pprof__Profile *part)
{
	g_string_set_size(writer->packed, pprof__profile__get_packed_size(part));
	pprof__profile__pack(part, (uint8_t *)writer->packed->str);
	tally_gzip_write(writer->gzip, writer->packed->str, writer->packed->len);
}

static uint64_t emit_string(struct writer *writer, const char *text)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	ProtobufCBinaryData bytes = tally_bytes(text);

	part.n_strings = 1;
	part.strings = &bytes;
	emit(writer, &part);
	return writer->n_strings++;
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
	const char *name = value == VALUE_SAMPLES ? "samples" : render->event;
	const char *unit = render_unit(profile, render, value);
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

/* Each name is one function at one location, both with the name's number as their id. */
static void emit_names(struct writer *writer, const Layout *layout)
{
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Mapping mapping = PPROF__MAPPING__INIT;
	Pprof__Function function = PPROF__FUNCTION__INIT;
	Pprof__Location location = PPROF__LOCATION__INIT;
	Pprof__Line line = PPROF__LINE__INIT;

	mapping.id = location.mapping = 1;
	mapping.has_functions = true;
	part.n_mappings = 1;
	part.mappings = &(Pprof__Mapping *){ &mapping };
	emit(writer, &part);

	part.n_mappings = 0;
	part.n_functions = part.n_locations = location.n_lines = 1;
	part.functions = &(Pprof__Function *){ &function };
	part.locations = &(Pprof__Location *){ &location };
	location.lines = &(Pprof__Line *){ &line };
	for (size_t name = 1; name < layout->names->len; name++) {
		function.id = location.id = line.function = name;
		function.name = emit_string(writer, layout_name(layout, name)->text);
		emit(writer, &part);
	}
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

static void emit_samples(struct writer *writer, const Layout *layout, enum tally_side side,
			 const struct tally_render *render)
{
	g_autoptr(GArray) stack = g_array_new(false, false, sizeof(uint64_t));
	Pprof__Profile part = PPROF__PROFILE__INIT;
	Pprof__Sample sample = PPROF__SAMPLE__INIT;
	Pprof__Label label = PPROF__LABEL__INIT;
	const TallyProfile *profile = layout->profile;
	int64_t values[TALLY_VALUES];

	part.n_samples = 1;
	part.samples = &(Pprof__Sample *){ &sample };
	sample.n_values = TALLY_VALUES;
	sample.values = values;
	sample.labels = &(Pprof__Label *){ &label };
	if (side == SIDE_BASE) {
		label.name = emit_string(writer, "pprof::base");
		label.text = emit_string(writer, "true");
		sample.n_labels = 1;
	}
	for (size_t i = 1; i < layout->n_places && render_may_go_on(render, writer->out); i++) {
		u128 samples = profile_self(profile, side, layout->places[i].node, VALUE_SAMPLES);
		u128 weight = profile_self(profile, side, layout->places[i].node, VALUE_WEIGHT);

		if (!samples && !weight)
			continue;
		values[0] = next_value(&writer->columns[VALUE_SAMPLES], profile, side,
				       VALUE_SAMPLES, samples);
		values[1] = next_value(&writer->columns[VALUE_WEIGHT], profile, side, VALUE_WEIGHT,
				       weight);
		g_array_set_size(stack, layout->places[i].depth);
		sample.locations = (uint64_t *)stack->data;
		sample.n_locations = 0;
		for (uint32_t at = i; at; at = layout->places[at].parent)
			sample.locations[sample.n_locations++] = layout->places[at].name;
		emit(writer, &part);
	}
}

void write_pprof(GString *out, const TallyProfile *profile, const struct tally_render *render)
{
	g_autoptr(GString) packed = g_string_new(NULL);
	g_auto(GStrv) heading = heading_lines(profile, render);
	g_auto(Layout) layout = layout_of(profile);
	struct writer writer = { .out = out, .packed = packed, .gzip = tally_gzip_begin(out) };
	Pprof__Profile times = PPROF__PROFILE__INIT;

	emit_string(&writer, "");
	times.start_unix_ns = render->from_ns;
	times.duration_ns = render->to_ns - render->from_ns;
	emit(&writer, &times);
	for (char **line = heading; *line; line++)
		emit_comment(&writer, *line);
	emit_column(&writer, profile, VALUE_SAMPLES, render);
	emit_column(&writer, profile, VALUE_WEIGHT, render);
	emit_names(&writer, &layout);
	emit_samples(&writer, &layout, SIDE_MAIN, render);
	if (profile->compared)
		emit_samples(&writer, &layout, SIDE_BASE, render);
	tally_gzip_end(writer.gzip);
}
