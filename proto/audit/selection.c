/* Findings about what an answer shows, where that is not what its question asked for. */
#include "proto/audit/selection.h"

#include <math.h>

#include "proto/audit/sample_rules.h"

#define LEADER_STACKS "leader_stacks"
#define SELECTION_IGNORED "selection_ignored"

/* Adds a finding that takes over `message`. */
static struct tally_finding *add(GArray *findings, const char *code, enum tally_verdict verdict,
				 char *message, const char *advice)
{
	struct tally_finding finding = { .code = code, .verdict = verdict, .share = NAN };

	finding.message = message;
	finding.advice = advice;
	g_array_append_val(findings, finding);
	return &g_array_index(findings, struct tally_finding, findings->len - 1);
}

void tally_audit_note_unknown_label(TallyAudit *audit, const char *parameter, const char *label,
				    const char *nearest)
{
	g_autofree char *guess = nearest ? g_strdup_printf("; did you mean '%s'?", nearest) : NULL;

	add(audit->noted, SELECTION_IGNORED, VERDICT_DEGRADED,
	    g_strdup_printf("%s names '%s', but no such label exists, so it is empty everywhere%s",
			    parameter, label, guess ?: ""),
	    "use a label that GET /v1/labels lists");
}

void tally_audit_note_whole_counter(TallyAudit *audit, const char *event, const char *label)
{
	add(audit->noted, SELECTION_IGNORED, VERDICT_DEGRADED,
	    g_strdup_printf("these counts cannot be narrowed by '%s', so match ignores that label "
			    "for them",
			    label),
	    "sample the event and ask GET /v1/timeline, or take that label out of match")
		->event = g_strdup(event);
}

void tally_audit_note_hosts_having(TallyAudit *audit, const char *event, enum tally_event_use use,
				   size_t n_having, size_t n_hosts)
{
	struct tally_finding *finding;
	/* One odd host must not degrade every answer about a large fleet. */
	bool are_few = (n_hosts - n_having) * 100 < n_hosts;

	if (!n_having || n_having >= n_hosts)
		return;
	finding = add(audit->noted, "hosts_lack_event", are_few ? VERDICT_SOUND : VERDICT_DEGRADED,
		      g_strdup_printf("only %s of %s hosts %s it, so its totals and rates are "
				      "theirs alone",
				      NUMBER(n_having), NUMBER(n_hosts),
				      use == USE_COUNTS ? "counted" : "sampled"),
		      use == USE_COUNTS
			      ? "see which hosts have it with by=host, and select those with match"
			      : "GET /v1/timeline?by=host shows which hosts have it; select those "
				"with match");
	finding->event = g_strdup(event);
	finding->share = 1 - (double)n_having / n_hosts;
}

void tally_audit_note_overlap(TallyAudit *audit, const struct tally_overlap *example,
			      size_t n_hosts)
{
	struct tally_finding *finding = add(
		audit->noted, "captures_overlap", VERDICT_DEGRADED,
		g_strdup_printf("the captures %s and %s measured %s at the same time, so any work "
				"that both saw is counted twice",
				example->captures[0], example->captures[1], example->host),
		"select one capture at a time");

	finding->event = g_strdup(example->event);
	finding->hosts = g_strdupv((char *[]){ (char *)example->host, NULL });
	finding->n_hosts = n_hosts;
}

static int64_t length_ns(struct tally_range range)
{
	return range.to_ns - range.from_ns;
}

static struct tally_range overlap_of(struct tally_range a, struct tally_range b)
{
	return (struct tally_range){ MAX(a.from_ns, b.from_ns), MIN(a.to_ns, b.to_ns) };
}

void tally_audit_note_range(TallyAudit *audit, const struct tally_ranges *range)
{
	if (length_ns(range->used) / 2 <= length_ns(range->asked))
		return;
	add(audit->noted, "range_widened", VERDICT_SOUND,
	    g_strdup_printf("the range of %s was widened to %s, since data of this age is kept in "
			    "coarser buckets",
			    tally_duration_text(length_ns(range->asked)).text,
			    tally_duration_text(length_ns(range->used)).text),
	    "read the answer as one about the range that it names");
}

void tally_audit_note_sides(TallyAudit *audit, const struct tally_ranges *selection,
			    const struct tally_ranges *base, bool same_sources)
{
	struct tally_range shared = overlap_of(selection->used, base->used);
	bool widened = length_ns(overlap_of(selection->asked, base->asked)) <= 0;
	int64_t shorter_ns = MIN(length_ns(selection->used), length_ns(base->used));
	bool identical =
		length_ns(shared) == MAX(length_ns(selection->used), length_ns(base->used));
	char *message;

	/* Other hosts or processes are rightly compared over one and the same time. */
	if (length_ns(shared) <= 0 || (!same_sources && !widened))
		return;
	message = g_strdup_printf(
		"%sboth sides hold the time from %s to %s, so %s",
		widened ? "the ranges were widened to the coarser buckets that hold old data: "
			: "",
		tally_time_text(shared.from_ns).text, tally_time_text(shared.to_ns).text,
		identical ? "they can no longer be told apart by time"
			  : "changes look smaller than they are");
	add(audit->noted, "ranges_overlap",
	    identical && same_sources ? VERDICT_SUSPECT : VERDICT_DEGRADED, message,
	    widened ? "compare ranges that are at least resolution_ns apart"
		    : "choose a base that ends before the selection starts, or has another match")
		->share = (double)length_ns(shared) / shorter_ns;
}

void tally_audit_set_profiled(TallyAudit *audit, const char *event)
{
	audit->profiled = g_string_chunk_insert_const(audit->text, event);
}

const char *tally_audit_profiled(const TallyAudit *audit)
{
	return audit->profiled;
}

void tally_audit_set_shown(TallyAudit *audit, u128 samples, u128 weight)
{
	audit->has_shown = true;
	audit->shown_samples = samples;
	audit->shown_weight = weight;
}

void tally_audit_leave_out(TallyAudit *audit, const struct tally_audit_entry *entry)
{
	audit->left_out = audit->left_out ?: tally_audit_new();
	tally_audit_add(audit->left_out, entry);
}

bool tally_audit_shows_leader_stacks(const TallyAuditResult *result)
{
	for (size_t i = 0; i < result->findings->len; i++)
		if (g_str_equal(g_array_index(result->findings, struct tally_finding, i).code,
				LEADER_STACKS))
			return true;
	return false;
}

static bool is_about_loss(const struct rule *rule)
{
	return rule == &lost_rule || rule == &dropped_rule || rule == &throttled_rule ||
	       rule == &unlabelled_rule;
}

/* The weight of the kept samples that the answer shows. */
static u128 shown_weight(const TallyAudit *audit, const struct total *total)
{
	u128 weight = 0;

	if (audit->has_shown && total->event == audit->profiled)
		return audit->shown_weight;
	for (size_t i = 0; i < total->accounts->len; i++) {
		const struct account *account = total->accounts->pdata[i];

		weight += (account->selected ?: &account->facts)->sum[SUM_KEPT_WEIGHT];
	}
	return weight;
}

void selection_judge_loss(const TallyAudit *audit, const struct rule *rule,
			  const struct evidence *evidence, struct tally_finding *finding)
{
	if (!is_about_loss(rule))
		return;

	u128 shown = shown_weight(audit, evidence->total);
	double worst = evidence->amount / (evidence->amount + (double)shown);

	if (shown >= evidence->total->facts.sum[SUM_KEPT_WEIGHT] || worst <= finding->share)
		return;

	g_autofree char *of_hosts = finding->message;

	finding->message = g_strdup_printf("%s; at worst, that is %s of what is selected", of_hosts,
					   PERCENT(worst));
	finding->share = worst;
	if (worst >= rule->warning_share)
		finding->verdict = rule->verdict;
}

/* The event whose samples this one was read on, or NULL if it has samples of its own. */
static const struct account *leader_of(const struct account *account)
{
	if (!(account->facts.flags & TALLY_FLAG(GROUP_READ)))
		return NULL;
	for (struct account *const *peer = account->peers; *peer != account; peer++)
		if ((*peer)->group == account->group)
			return *peer;
	return NULL;
}

/* The name of the leader, where the audit holds the member alone, is unknown. */
static void check_leader(const Books *books, GArray *findings)
{
	for (size_t i = 0; i < books->accounts->len; i++) {
		const struct account *account = books->accounts->pdata[i];
		const struct account *leader = leader_of(account);
		bool alone = account->n_peers == 1 && account->position &&
			     account->facts.flags & TALLY_FLAG(GROUP_READ);

		if (account->event != books->audit->profiled || !account->facts.sum[SUM_KEPT] ||
		    (leader ? leader->event == account->event : !alone))
			continue;
		add(findings, LEADER_STACKS, VERDICT_DEGRADED,
		    g_strdup_printf("these are the stacks of its group's leader%s%s: each carries "
				    "all that was counted since the sample before, wherever that "
				    "happened, so shares have no interval",
				    leader ? ", " : "", leader ? leader->event : ""),
		    "to see where this event happens, sample it directly, outside the group")
			->event = g_strdup(account->event);
		return;
	}
}

static struct tally_finding *add_copy(GArray *findings, const struct tally_finding *finding)
{
	struct tally_finding *copy = add(findings, finding->code, finding->verdict,
					 g_strdup(finding->message), finding->advice);

	copy->event = g_strdup(finding->event);
	copy->share = finding->share;
	copy->hosts = g_strdupv(finding->hosts);
	copy->n_hosts = finding->n_hosts;
	return copy;
}

/* Says why sources were left out. Their other findings are about data that is not shown. */
static void check_left_out(const TallyAudit *left_out, GArray *findings)
{
	g_autoptr(Books) books = books_close(left_out);
	g_autoptr(GArray) theirs = findings_of(books);

	for (size_t i = 0; i < theirs->len; i++) {
		const struct tally_finding *cause = &g_array_index(theirs, struct tally_finding, i);
		struct tally_finding *finding;

		if (!g_str_equal(cause->code, implausible_rule.code))
			continue;
		finding = add_copy(findings, cause);
		g_free(finding->message);
		finding->message =
			g_strconcat(cause->message, "; that data is left out of this answer", NULL);
		finding->advice = "check the agent on those hosts; select one alone, with "
				  "match=host=NAME, to see what it sent";
		finding->share = NAN;
	}
}

void selection_add_findings(const Books *books, GArray *findings)
{
	const TallyAudit *audit = books->audit;

	for (size_t i = 0; i < audit->noted->len; i++)
		add_copy(findings, &g_array_index(audit->noted, struct tally_finding, i));
	check_leader(books, findings);
	if (audit->left_out)
		check_left_out(audit->left_out, findings);
}
