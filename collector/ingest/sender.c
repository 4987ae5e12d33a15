#include "collector/ingest/sender.h"

#include <xxhash.h>

#include "tally/profile/import.h"

/* Besides the host and the service. It leaves some room for the labels of single samples. */
#define MAX_OTHER_LABELS 24
#define RENAMED "exported_"

const char *const sender_unbounded[] = { "span_id", "trace_id", "profile_id", NULL };

static int compare_names(const void *a, const void *b, void *unused)
{
	return strcmp(a, b);
}

Sender sender_new(void)
{
	return (Sender){ g_tree_new_full(compare_names, NULL, g_free, g_free) };
}

void sender_clear(Sender *sender)
{
	g_clear_pointer(&sender->labels, g_tree_unref);
}

static char *spell(const char *name)
{
	g_autofree char *spelled = tally_import_label_name(name);

	if (g_str_equal(spelled, SENDER_HOST) ||
	    (tally_label_name_is_valid(spelled) && !tally_label_is_builtin(spelled) &&
	     !g_str_equal(spelled, TALLY_CPU_LABEL)))
		return g_steal_pointer(&spelled);
	return g_strdup_printf(RENAMED "%.*s", (int)(TALLY_MAX_LABEL_BYTES - strlen(RENAMED)),
			       spelled);
}

static bool has_room_for(const Sender *sender, const char *name)
{
	int n_others = g_tree_nnodes(sender->labels) - !!sender_label(sender, SENDER_HOST) -
		       !!sender_label(sender, SERVICE_LABEL);

	return n_others < MAX_OTHER_LABELS || sender_label(sender, name) ||
	       g_str_equal(name, SENDER_HOST) || g_str_equal(name, SERVICE_LABEL);
}

void sender_add_label(Sender *sender, const char *name, const char *value)
{
	g_autofree char *spelled = spell(name);

	sender->hash += XXH3_64bits_withSeed(value, strnlen(value, TALLY_MAX_STRING_BYTES),
					     XXH3_64bits(spelled, strlen(spelled)));
	if (!*name || !*value || g_str_has_prefix(name, "__") ||
	    g_strv_contains(sender_unbounded, spelled))
		return;
	if (has_room_for(sender, spelled))
		g_tree_insert(sender->labels, g_steal_pointer(&spelled),
			      g_strndup(value, TALLY_MAX_LABEL_BYTES));
	else
		sender->n_dropped++;
}

const char *sender_label(const Sender *sender, const char *name)
{
	return g_tree_lookup(sender->labels, name);
}
