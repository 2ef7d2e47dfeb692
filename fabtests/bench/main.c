/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* rdmastor-bench: takes its role, and runs each case at each size. */
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "bench/options.h"
#include "common/program.h"

struct suite {
	struct options options;
	struct control control;
	struct fi_info *info; /* for messages alone */
	bool reports;
	size_t measured;
	/*
	 * All stay open to the end. Some providers crash when they close an
	 * endpoint, which would cost the results that are still to come.
	 */
	struct rig rigs[CASE_COUNT];
	const struct bench_case *first_users[CASE_COUNT];
	size_t rig_count;
	/* With --one-thread, the process that has the peers of "memory". */
	struct control to_child;
	pid_t child;
};

/* Each endpoint takes several descriptors. */
static void allow_many_files(void)
{
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return;
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* Of several interfaces, the best guess is the one that reaches the peer. */
static void prefer_control_address(struct suite *suite)
{
	struct wishes wishes = suite->options.wishes;
	uint32_t format = suite->info->addr_format;
	struct fi_info *info;

	if (wishes.endpoint.source ||
	    (format != FI_SOCKADDR_IN && format != FI_SOCKADDR_IN6))
		return;
	wishes.endpoint.source = control_address(&suite->control);
	if (!wishes.endpoint.source || rig_find_provider(&wishes, 0, &info))
		return;
	wishes.endpoint.provider = info->fabric_attr->prov_name;
	suite->options.wishes = wishes;
	fi_freeinfo(suite->info);
	suite->info = info;
}

static void choose_provider(struct suite *suite)
{
	struct wishes *wishes = &suite->options.wishes;
	int result = rig_find_provider(wishes, 0, &suite->info);

	if (result)
		ft_no_provider(&wishes->endpoint, result);
	/* A case that it lacks must not fall to another provider. */
	wishes->endpoint.provider = suite->info->fabric_attr->prov_name;
	prefer_control_address(suite);
}

/* Two cases post more receives than a window, and ask for room if need be. */
static int find_info(const struct options *options,
		     const struct bench_case *wanted, struct fi_info **info)
{
	struct shape shape = options_shape(options, wanted, 0);
	struct wishes wishes = options->wishes;
	int result = rig_find_provider(&wishes, wanted->caps, info);
	struct fi_info *roomier;

	if (wanted->function == case_depth)
		wishes.receives = shape.posted + shape.window;
	else if (wanted->function == case_fanin)
		wishes.receives = shape.peers * shape.window;
	if (!result && wishes.receives > (*info)->rx_attr->size &&
	    !rig_find_provider(&wishes, wanted->caps, &roomier)) {
		fi_freeinfo(*info);
		*info = roomier;
	}
	return result;
}

/* Returns NULL if the provider lacks what the case needs. */
static struct rig *find_rig(struct suite *suite, const struct control *control,
			    const struct bench_case *wanted)
{
	struct rig *rig = &suite->rigs[suite->rig_count];
	struct fi_info *info = NULL;
	bool found;

	for (size_t i = 0; i < suite->rig_count && !wanted->own_rig; i++)
		if (!suite->first_users[i]->own_rig &&
		    suite->first_users[i]->caps == wanted->caps)
			return &suite->rigs[i];

	/* libfabric may put a utility provider on top to get the capability. */
	found = !find_info(&suite->options, wanted, &info) &&
		!strcmp(info->fabric_attr->prov_name,
			suite->info->fabric_attr->prov_name);
	if (!control_agree(control, found) || !found) {
		fi_freeinfo(info);
		return NULL;
	}
	control_compare(control, "kinds of message",
			info->caps & FI_TAGGED ? "tagged" : "untagged");
	suite->first_users[suite->rig_count++] = wanted;
	rig_open(rig, control, info);
	return rig;
}

static void run_case(struct suite *suite, const struct control *control,
		     const struct bench_case *bench_case)
{
	const struct options *options = &suite->options;
	struct rig *rig = find_rig(suite, control, bench_case);

	for (size_t i = 0; i < (rig ? options->plan.size_count : 1); i++) {
		struct shape shape = options_shape(options, bench_case,
						   options->plan.sizes[i]);
		struct result result = { 0 };

		if (!rig)
			result.unsupported = bench_case->caps & FI_ATOMIC ?
						     "no atomics" :
						     "no RMA";
		else if (!control_agree(
				 control,
				 shape.size <=
					 rig->info->ep_attr->max_msg_size))
			result.unsupported = "no messages of this size";
		else
			result = bench_case->function(rig, &shape);
		suite->measured += !result.unsupported;
		if (suite->reports)
			report(options->format, suite->info, &shape, &result);
	}
}

static void close_rigs(struct suite *suite)
{
	/* Neither may close while the other still polls. */
	control_agree(&suite->control, true);
	while (suite->rig_count)
		rig_close(&suite->rigs[--suite->rig_count]);
	fi_freeinfo(suite->info);
}

/*
 * "memory" must not count its peers' memory, so a child plays its client. The
 * fork comes before the first call of libfabric, whose state does not survive
 * one, and the child sleeps until its turn.
 */
static void fork_peers(struct suite *suite, const struct bench_case *memory)
{
	suite->to_child = suite->control;
	suite->child = control_fork(&suite->to_child);
	if (suite->child)
		return;
	suite->control = suite->to_child;
	control_agree(&suite->control, true);
	choose_provider(suite);
	run_case(suite, &suite->control, memory);
	close_rigs(suite);
	exit(0);
}

static void reap_peers(const struct suite *suite)
{
	int status;

	control_agree(&suite->to_child, true);
	if (waitpid(suite->child, &status, 0) < 0)
		ft_fail("waitpid: %s", strerror(errno));
	/* To the caller, a crash in either process is a crash. */
	if (WIFSIGNALED(status))
		raise(WTERMSIG(status));
	if (status)
		ft_fail("the peers' process failed while closing");
}

static bool needs_child(const struct options *options, size_t index)
{
	return options->one_thread &&
	       options->cases[index]->function == case_memory;
}

static void take_role(struct suite *suite)
{
	const struct options *options = &suite->options;
	struct control *control = &suite->control;
	char *description;

	*control = (struct control){ .socket = -1,
				     .timeout = options->timeout };
	for (size_t i = 0; i < options->case_count; i++)
		if (needs_child(options, i))
			fork_peers(suite, options->cases[i]);
	if (options->host)
		control_connect(control, options->host, options->port);
	else if (!options->one_thread)
		control_accept(control, options->wishes.endpoint.source,
			       options->port);
	suite->reports = control_plays(control, CLIENT);

	description = options_describe(options);
	control_compare(control, "options", description);
	free(description);
}

int main(int argc, char **argv)
{
	static struct suite suite;
	const struct options *options = &suite.options;

	options_parse(&suite.options, argc, argv);
	allow_many_files();
	take_role(&suite);
	choose_provider(&suite);
	control_compare(&suite.control, "providers",
			suite.info->fabric_attr->prov_name);
	if (suite.reports)
		report_heading(options->format, suite.info);

	for (size_t i = 0; i < options->case_count; i++) {
		const struct control *control = &suite.control;

		if (needs_child(options, i)) {
			control = &suite.to_child;
			control_agree(control, true);
		}
		run_case(&suite, control, options->cases[i]);
	}

	if (suite.child)
		reap_peers(&suite);
	close_rigs(&suite);
	if (!suite.measured)
		ft_fail("the provider supports nothing that was asked for");
	return 0;
}
