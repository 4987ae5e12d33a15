/*
 * Prometheus selectors whose braces and quotes are optional: host=web-1,comm=~python.*
 * A missing label has the value "", and a pattern must match the whole value; see regex.h.
 * In a quoted name, what a label's name cannot hold stands for "_", as in "k8s.pod"="a".
 * A selector is read-only once parsed, and NULL selects everything.
 */
#pragma once

#include <stdint.h>

#include "tally/base/error.h"
#include "tally/base/labels.h"

#define TALLY_MAX_SELECTOR_BYTES 4096
#define TALLY_MAX_SELECTOR_TERMS 32
#define TALLY_LABEL_CHARACTERS G_CSET_A_2_Z G_CSET_a_2_z G_CSET_DIGITS "_"

typedef struct TallySelector TallySelector;

TallySelector *tally_selector_parse(const char *text, GError **error);
/* Adds the terms of another, before any use. After a failure the selector can only be freed. */
bool tally_selector_add(TallySelector *selector, const char *text, GError **error);
void tally_selector_free(TallySelector *selector);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TallySelector, tally_selector_free)

/*
 * From that time on, a term with a pattern accepts nothing, so that a long search ends at once. Its
 * result is then wrong: the caller must check the deadline after its last use of the selector.
 */
void tally_selector_set_deadline(TallySelector *selector, int64_t monotonic_ns);

/* The label of each term, NULL-terminated. */
const char *const *tally_selector_labels(const TallySelector *selector);
/* Appends `label`, the operator and the value of term `index`, and a comma, as text that parses. */
void tally_selector_write_term(GString *out, const TallySelector *selector, size_t index,
			       const char *label);
/* The value that term `index` requires with "=", or NULL if it has another operator. */
const char *tally_selector_required_value(const TallySelector *selector, size_t index);
/* Whether term `index` has "=" or "=~", and does not accept a missing label. */
bool tally_selector_term_is_positive(const TallySelector *selector, size_t index);

/* Whether every term about label `name` accepts `value`. */
bool tally_selector_accepts(const TallySelector *selector, const char *name, const char *value);

/*
 * Which terms are about samples depends on the source, which lists the names of its samples' labels
 * in `sample_labels`, NULL-terminated. Every other term is about the source itself. A sample is
 * selected if its source, its label set and its CPU all are.
 */

/* `labels` maps the names of the source's labels to their values. */
bool tally_selector_matches_source(const TallySelector *selector, GHashTable *labels,
				   const char *const *sample_labels);
/* Leaves out the terms about "cpu", which are for tally_selector_accepts(). */
bool tally_selector_matches_label_set(const TallySelector *selector,
				      const struct tally_label_set *set,
				      const char *const *sample_labels);
/* Whether any term is about the source's samples, so that it may select only some of them. */
bool tally_selector_narrows_samples(const TallySelector *selector,
				    const char *const *sample_labels);
