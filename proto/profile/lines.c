#include "tally/profile/lines.h"

#include "proto/profile/model.h"

static uint32_t line_name(TallyProfile *profile, const struct tally_function *function,
			  const struct tally_source_frame *frame, bool inlined,
			  enum tally_kind kind)
{
	g_autoptr(GString) text = g_string_new(NULL);
	struct tally_function named = *function;

	if (*frame->name && (inlined || !*named.name))
		named.name = frame->name;
	tally_function_display(text, &named);
	if (*frame->file)
		g_string_append_printf(text, " %s", frame->file);
	if (*frame->file && frame->line)
		g_string_append_printf(text, ":%u", frame->line);
	if (inlined)
		g_string_append(text, " [inlined]");
	return tally_profile_name(profile, text->str, kind);
}

/* Generated code has an address in one process only, which would keep equal stacks apart. */
static uint64_t address_of(const struct tally_line_place *place)
{
	const struct tally_function *function = place->function;

	if (function->kind > TALLY_FILE(KERNEL))
		return 0;
	if (function->start & TALLY_FILE_OFFSET)
		return place->address - TALLY_FILE_OFFSET - function->mapping.offset +
		       function->mapping.start;
	return place->address;
}

static struct site site_of(const struct tally_line_place *place)
{
	const struct tally_function *function = place->function;

	return (struct site){
		.symbol = function->name,
		.source_file = function->source_file,
		.file = function->mapping.path ?: function->file,
		.build_id = function->mapping.build_id ?: function->build_id,
		.start = function->mapping.start,
		.size = function->mapping.size,
		.offset = function->mapping.offset,
		.address = address_of(place),
		.plain = place->plain,
		.start_line = function->start_line,
		.line = place->line,
		.kind = profile_function_kind(function),
		.takes_symbols = function->kind == TALLY_FILE(USER) && *function->build_id,
		.inlined = place->inlined,
	};
}

static void name_sites(TallyProfile *profile, const struct tally_line_place *place, GArray *names)
{
	struct site site = site_of(place);
	uint32_t name = place->plain;

	if (!place->n_frames) {
		/* A marker is the same frame wherever it is from. */
		if (site.kind != KIND_MARKER || *site.file || *site.source_file || site.inlined)
			name = profile_name_site(profile, &site);
		g_array_append_val(names, name);
	}
	for (size_t i = place->n_frames; i-- > 0;) {
		const struct tally_source_frame *frame = &place->frames[i];
		struct tally_function named = *place->function;

		site.inlined = site.from_debug_info = i + 1 < place->n_frames;
		if (*frame->name && (site.inlined || !*named.name)) {
			site.symbol = named.name = frame->name;
			site.plain = tally_profile_function(profile, &named);
		}
		site.source_file = frame->file;
		site.line = frame->line;
		site.start_line = frame->start_line;
		name = profile_name_site(profile, &site);
		g_array_append_val(names, name);
	}
}

static void name_texts(TallyProfile *profile, const struct tally_line_place *place, GArray *names)
{
	struct tally_source_frame given = { "", place->function->source_file, place->line };
	uint32_t name = place->plain;

	if (!place->n_frames) {
		if (*given.file || place->inlined)
			name = line_name(profile, place->function, &given, place->inlined,
					 profile_name_at(profile, name)->kind);
		g_array_append_val(names, name);
	}
	for (size_t i = place->n_frames; i-- > 0;) {
		name = line_name(profile, place->function, &place->frames[i],
				 i + 1 < place->n_frames, KIND_USER);
		g_array_append_val(names, name);
	}
}

void tally_profile_name_lines(TallyProfile *profile, const struct tally_line_place *place,
			      GArray *names)
{
	if (tally_lens_groups_files(profile->lens))
		g_array_append_val(names, place->plain);
	else
		(profile->located ? name_sites : name_texts)(profile, place, names);
}

void tally_profile_locate_function(TallyProfile *profile, const struct tally_function *function,
				   uint32_t plain, GArray *names)
{
	struct tally_function whole = *function;

	whole.start_line = 0;
	tally_profile_name_lines(profile, &(struct tally_line_place){ &whole, plain }, names);
}
