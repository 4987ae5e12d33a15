#include "proto/profile/shares.h"

#include <math.h>

#include "proto/profile/model.h"
#include "tally/audit/selection.h"

#define Z_95 1.959964
/* Weights are uneven if the samples are worth less than this share of their number. */
#define UNEVEN_WORTH 0.9

/* Kish's formula: unequal weights carry less information than their number suggests. */
double tally_profile_effective_samples(const TallyProfile *profile, enum tally_side side,
				       enum tally_value value)
{
	const struct sampling *sampling = &profile->sampling[side];
	double samples = MIN(tally_profile_kept(profile, side, VALUE_SAMPLES), sampling->kept);
	double weight = sampling->kept_weight, worth;

	if (sampling->unknown)
		return 0;
	if (value == VALUE_SAMPLES || sampling->weight_squares <= 0)
		return samples;
	worth = weight * weight / (sampling->weight_squares * (double)sampling->kept);
	/* A float forgets the last bits of the squares, which depend on the order of their sum. */
	return samples * MIN((float)worth, 1);
}

/* What the audit says of the rendered event; or NULL. */
static const struct tally_event_result *audited_event(const struct tally_render *render)
{
	for (size_t i = 0; render->audit && i < render->audit->n_events; i++) {
		const struct tally_event_result *event = &render->audit->events[i];

		if (event->figures[FIGURE_KEPT].known && g_str_equal(event->event, render->event))
			return event;
	}
	return NULL;
}

/* The audit's doubt about the rendered event, in the rendered value. */
static struct tally_doubt doubt_of(const struct sampling *sampling,
				   const struct tally_render *render)
{
	const struct tally_event_result *event = audited_event(render);
	double per_weight =
		render->value == VALUE_WEIGHT ? 1 : sampling->kept / fmax(sampling->kept_weight, 1);

	return event ? (struct tally_doubt){ event->doubt.unsampled * per_weight,
					     event->doubt.misplaced * per_weight }
		     : (struct tally_doubt){ 0 };
}

struct scale scale_of(const TallyProfile *profile, const struct tally_render *render)
{
	const struct sampling *sampling = &profile->sampling[SIDE_MAIN];
	const struct tally_event_result *event = audited_event(render);
	struct tally_doubt doubt = doubt_of(sampling, render);
	struct scale scale = {
		.total = tally_profile_total(profile, SIDE_MAIN, render->value),
		.missing = sampling->losses[render->value] + doubt.unsampled,
		.unsampled = doubt.unsampled,
		.misplaced = doubt.misplaced,
		.sampling = sampling,
		.kept = tally_profile_kept(profile, SIDE_MAIN, render->value),
		.kept_samples = tally_profile_kept(profile, SIDE_MAIN, VALUE_SAMPLES),
	};

	scale.whole = MAX(render->whole, scale.total);
	scale.undrawn = fmax(scale.missing - ((double)scale.total - scale.kept), 0);
	if (!render->audit || !tally_audit_shows_leader_stacks(render->audit))
		scale.worth = tally_profile_effective_samples(profile, SIDE_MAIN, render->value);
	scale.uneven = scale.worth > 0 && sampling->most_weight &&
		       scale.worth < UNEVEN_WORTH * fmin(scale.kept_samples, sampling->kept);
	/* Threads can all wait for one thing, and a look at them is then worth one sample. */
	if (event && event->looks)
		scale.worth = fmin(scale.worth, (double)event->looks);
	return scale;
}

/*
 * The most that the squared weights of some samples can add up to. No sample is lighter or heavier
 * than the profile's extremes, and the other samples have their part of all the squares.
 */
static double most_squares(const struct sampling *all, double weight, double samples)
{
	double least = all->least_weight, most = all->most_weight;
	double other_weight = (double)all->kept_weight - weight,
	       others = (double)all->kept - samples;
	double by_extremes = (least + most) * weight - least * most * samples;
	double by_others =
		all->weight_squares - (others > 0 ? other_weight * other_weight / others : 0);

	return fmax(fmin(by_extremes, by_others), samples > 0 ? weight * weight / samples : 0);
}

/*
 * Kish's formula takes heavy samples to be spread evenly over the functions. But where one host or
 * one minute was thinned, they gather in what ran there, whose share is then much less sure.
 */
static double worth_for(double part, double samples, const struct scale *scale)
{
	if (!scale->uneven || part <= 0 || part >= scale->kept)
		return scale->worth;
	/* A share and its rest are equally sure, and the squares of the smaller count for more. */
	if (part > scale->kept / 2) {
		part = scale->kept - part;
		samples = scale->kept_samples - samples;
	}

	double share = part / scale->kept, rest = 1 - share;
	double own = most_squares(scale->sampling, part, samples);
	double others =
		fmax(most_squares(scale->sampling, scale->kept, scale->kept_samples) - own, 0);
	double variance =
		(rest * rest * own + share * share * others) / (scale->kept * scale->kept);

	/* As above, a float forgets what depends on the order of a sum. */
	return fmin(scale->worth, (float)(share * rest / variance));
}

/*
 * The low end of Wilson's score interval, which stays inside [0, 1] and holds for rare functions.
 * Without the continuity correction of half a sample, a function with few samples misses too often
 * and by too much.
 */
static double wilson_low(double share, double worth)
{
	double least = share - 0.5 / worth, pull = Z_95 * Z_95 / worth;

	if (least <= 0)
		return 0;
	return (least + pull / 2 - sqrt(pull * least * (1 - least) + pull * pull / 4)) / (1 + pull);
}

static struct tally_share wilson_share(u128 part, double worth, const struct scale *scale)
{
	struct tally_share result = { part, NAN, NAN, NAN, NAN };

	if (scale->whole)
		result.share_of_whole = (double)part / (double)scale->whole;
	if (scale->total)
		result.share = (double)part / (double)scale->total;
	if (worth <= 0 || !scale->total)
		return result;
	result.low = wilson_low(result.share, worth);
	result.high = 1 - wilson_low(1 - result.share, worth);
	return result;
}

struct tally_share share_of_loss(u128 part, const struct scale *scale)
{
	return wilson_share(part, scale->worth, scale);
}

struct tally_share share_of(u128 part, u128 samples, const struct scale *scale)
{
	struct tally_share result = wilson_share(part, worth_for(part, samples, scale), scale);
	double total = scale->total, most = total + scale->undrawn;
	/* A task can understate a function by one period, which includes what it left unsampled. */
	double more = scale->missing + fmax(scale->misplaced - scale->unsampled, 0);

	if (isnan(result.low) || !more)
		return result;
	/* It must hold if none of the missing samples are the function's, and if all are. */
	result.low = fmax(result.low * total - scale->misplaced, 0) / most;
	result.high = fmin((result.high * total + more) / most, 1);
	return result;
}
