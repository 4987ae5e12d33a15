#include "collector/tokens/scope.h"

bool scope_validate(const char *match, GError **error)
{
	g_autoptr(TallySelector) selector = tally_selector_parse(match, error);

	if (!selector)
		return false;
	/* Any host can claim any other label, so those alone would confine nobody. */
	return g_strv_contains(tally_selector_labels(selector), "host") ||
	       tally_fail(error, TALLY_ERROR_INVALID,
			  "match must name the token's hosts\n  write host=web-1 or host=~web-.*");
}

bool scope_of_request(const TallyRequest *request, Scope *scope, GError **error)
{
	scope->match = tally_request_host_scope(request);
	scope->selector = scope->match ? tally_selector_parse(scope->match, error) : NULL;
	return scope->selector || !scope->match;
}

void scope_clear(Scope *scope)
{
	g_clear_pointer(&scope->selector, tally_selector_free);
}

static bool check_label(const Scope *scope, const char *host, const char *name, const char *value,
			GError **error)
{
	if (!scope->match || tally_selector_accepts(scope->selector, name, value))
		return true;

	g_autofree char *detail =
		g_str_equal(name, "host") ? NULL : g_strdup_printf(" with %s='%s'", name, value);

	return tally_fail(error, TALLY_ERROR_DENIED,
			  "this token is for %s, and not for host '%.256s'%s\n"
			  "  make one for this host with POST /v1/tokens",
			  scope->match, host, detail ?: "");
}

bool scope_check_labels(const Scope *scope, GHashTable *labels, const char *const *sample_labels,
			GError **error)
{
	if (!scope->match)
		return true;
	for (const char *const *name = tally_selector_labels(scope->selector); *name; name++) {
		if (g_strv_contains(sample_labels, *name))
			return tally_fail(
				error, TALLY_ERROR_DENIED,
				"this token is for %s, but here '%s' is a label of samples\n"
				"  make one whose match has only host and the agent's own labels",
				scope->match, *name);
		if (!check_label(scope, g_hash_table_lookup(labels, "host"), *name,
				 g_hash_table_lookup(labels, *name) ?: "", error))
			return false;
	}
	return true;
}

bool scope_check_host(const Scope *scope, const char *host, GError **error)
{
	return check_label(scope, host, "host", host, error);
}
