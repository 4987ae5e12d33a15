/* Reads OpenTelemetry's profiles into batches, as import.h reads files. */
#pragma once

#include "otlp.pb-c.h"
#include "tally/profile/import.h"

#define TALLY_OTLP_VERSION                                                                         \
	"Tally speaks OTLP profiles v1development as of opentelemetry-proto 1.10.0 and 1.11.0"
#define TALLY_OTLP_SCOPE "tally"
#define TALLY_OTLP_BUILD_ID "process.executable.build_id.gnu"
#define TALLY_OTLP_FRAME_TYPE "profile.frame.type"

/*
 * Checks every index in the dictionary, and cuts its strings to the wire's limit. The functions
 * below take only a dictionary that has passed.
 */
bool tally_otlp_check(Otlp__Dictionary *dictionary, GError **error);
/* One that the table lacks reads as empty. */
const char *tally_otlp_string(const Otlp__Dictionary *dictionary, int32_t index);
/* Empty for a value that is not text. `value` may be NULL. */
const char *tally_otlp_text(const Otlp__Dictionary *dictionary, const Otlp__AnyValue *value);
/* Tally's name for an attribute, such as "comm". Its own if there is none; "" to leave it out. */
const char *tally_otlp_label(const char *key);
/* What the profile's values measure: its period's type if they count periods, or else its own. */
const Otlp__ValueType *tally_otlp_measure(const Otlp__Dictionary *dictionary,
					  const Otlp__Profile *profile);

struct tally_otlp_part {
	const Otlp__Profile *profile;
	const struct tally_label *labels; /* of its resource, with names that selectors can spell */
	size_t n_labels;
	bool is_own; /* Tally wrote it, so its stacks start with their process */
};

/* Profiles with one measure, which are merged. There is at least one. */
struct tally_otlp_group {
	const Otlp__Dictionary *dictionary;
	const struct tally_otlp_part *parts;
	size_t n_parts;
};

/* The options must give an event. */
TallyImport *tally_otlp_import(const struct tally_import_options *options,
			       struct tally_otlp_group *group, GError **error);
