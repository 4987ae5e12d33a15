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

void tally_profile_name_lines(TallyProfile *profile, const struct tally_line_place *place,
			      GArray *names)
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
