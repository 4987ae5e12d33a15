/* The writers in the table of formats. Each gets a pruned profile, and `listed` is always set. */
#pragma once

#include "proto/profile/layout.h"

void write_json(GString *out, const TallyProfile *profile, const struct tally_render *render);
void write_top(GString *out, const TallyProfile *profile, const struct tally_render *render);
void write_folded(GString *out, const TallyProfile *profile, const struct tally_render *render);
void write_pprof(GString *out, const TallyProfile *profile, const struct tally_render *render);
void write_otlp(GString *out, const TallyProfile *profile, const struct tally_render *render);
void write_svg(GString *out, const TallyProfile *profile, const struct tally_render *render);

/* Names and stacks are shared in a profile and spelled out in a format, so a writer asks often. */
bool render_may_go_on(const struct tally_render *render, const GString *out);
/* What was measured, the note and the audit, for a format that has room for text. */
GStrv heading_lines(const TallyProfile *profile, const struct tally_render *render);
/* The unit of the weights, or "samples". */
const char *render_unit(const TallyProfile *profile, const struct tally_render *render,
			enum tally_value value);
/* A value for people to read: "1.52 s", "3.20 MiB" or "94,600". */
struct tally_digits amount_text(u128 value, const char *unit);
