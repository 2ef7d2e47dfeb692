/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What needs only an admin queue: the discovery log, and Identify. */
#include <stdio.h>
#include <stdlib.h>

#include "lib/nvme/steps.h"

#define MAX_ENTRIES 65536
#define MAX_NAMESPACES 65536
#define MAX_TRIES 10
/* Every controller can move this much. */
#define PIECE (4 * KIB)

struct admin {
	struct loop loop;
	struct nvme_params params;
	struct controller controller;
};

static void nothing_to_transmit(struct loop *loop)
{
}

static void ignore_change(struct controller *controller)
{
}

static int try_paths(struct admin *admin)
{
	struct controller *controller = &admin->controller;
	int err = controller_init(controller);

	for (size_t i = 0; i < admin->params.path_count; i++) {
		fabric_close(&controller->fabric);
		err = fabric_open(&controller->fabric, &admin->params.paths[i],
				  !admin->params.hooks, &last_error);
		if (!err) {
			controller_start(controller);
			err = controller_await(controller);
		}
		if (!err || err == -EINTR)
			break;
	}
	return err;
}

static void close_admin(struct admin *admin)
{
	controller_stop(&admin->controller);
	loop_close(&admin->loop);
	controller_destroy(&admin->controller);
	free(admin);
}

/* Its loop is locked. NULL after a failure. */
static struct admin *open_admin(const struct nvme_params *params,
				const char *nqn)
{
	struct admin *admin = calloc(1, sizeof(*admin));

	if (!admin) {
		(void)out_of_memory();
		return NULL;
	}
	admin->params = *params;
	admin->params.nsid = admin->params.keep_alive = 0;
	snprintf(admin->params.nqn, sizeof(admin->params.nqn), "%s", nqn);
	admin->controller.loop = &admin->loop;
	admin->controller.params = &admin->params;
	admin->controller.changed = ignore_change;
	if (loop_open(&admin->loop, nothing_to_transmit, params->hooks)) {
		free(admin);
		return NULL;
	}
	if (!try_paths(admin))
		return admin;
	close_admin(admin);
	return NULL;
}

static int check(int status, const char *what)
{
	return status > 0 ? explain_nvme_status(&last_error, status, what) :
			    status;
}

static int malformed(const struct controller *controller, const char *what)
{
	return set_last_error(EPROTO, "%s sent a malformed %s",
			      controller->fabric.name, what);
}

static int read_log(struct controller *controller, size_t offset, void *data,
		    size_t len)
{
	for (size_t done = 0; done < len; done += PIECE) {
		const size_t piece = MIN(len - done, PIECE);
		int err =
			check(controller_ask(controller,
					     log_command(NVME_LOG_LID_DISCOVER,
							 offset + done, piece),
					     piece),
			      "read the discovery log");

		if (err)
			return err;
		memcpy((char *)data + done, &controller->data, piece);
	}
	return 0;
}

/* It takes several commands, so its generation is read before and after. */
static int read_entries(struct controller *controller,
			struct nvmf_disc_log_entry **entries, size_t *count)
{
	struct nvmf_discovery_log before, after;

	for (int tries = 0; tries < MAX_TRIES; tries++) {
		if (read_log(controller, 0, &before, sizeof(before)))
			return -last_error.number;
		if (before.recfmt || le64toh(before.numrec) > MAX_ENTRIES)
			return malformed(controller, "discovery log");
		free(*entries);
		*count = (size_t)le64toh(before.numrec);
		*entries = calloc(*count + 1, sizeof(**entries));
		if (!*entries)
			return out_of_memory();
		if (read_log(controller, sizeof(before), *entries,
			     *count * sizeof(**entries)) ||
		    read_log(controller, 0, &after, sizeof(after)))
			return -last_error.number;
		if (after.genctr == before.genctr)
			return 0;
	}
	return set_last_error(EBUSY, "the discovery log keeps changing");
}

EXPORTED int rdmastor_nvme_discover(const struct nvme_params *params,
				    struct nvmf_disc_log_entry **entries,
				    size_t *count)
{
	struct admin *admin = open_admin(params, NVME_DISC_SUBSYS_NAME);
	int err;

	*entries = NULL;
	*count = 0;
	if (!admin)
		return -last_error.number;
	err = read_entries(&admin->controller, entries, count);
	close_admin(admin);
	return err;
}

static int identify(struct controller *controller, uint8_t what, uint32_t nsid)
{
	return controller_ask(controller, identify_command(what, nsid),
			      NVME_IDENTIFY_DATA_SIZE);
}

static int add_namespace(struct controller *controller, uint32_t nsid,
			 struct namespace_facts **all, size_t *count)
{
	struct namespace_facts facts = { .nsid = nsid }, *more;
	int status = identify(controller, NVME_IDENTIFY_CNS_NS, nsid);

	if (status < 0 ||
	    read_namespace(&facts, status, &controller->data.space,
			   controller->params->nqn, &last_error))
		return -last_error.number;
	status = identify(controller, NVME_IDENTIFY_CNS_NS_DESC_LIST, nsid);
	if (status < 0)
		return status;
	if (!status)
		read_uuid(&facts, controller->data.bytes);
	more = reallocarray(*all, *count + 1, sizeof(facts));
	if (!more)
		return out_of_memory();
	*all = more;
	more[(*count)++] = facts;
	return 0;
}

/* Each list has those above the number given, in rising order. */
static int add_active_namespaces(struct controller *controller,
				 struct namespace_facts **all, size_t *count)
{
	struct nvme_ns_list page;
	uint32_t last = 0;

	for (;;) {
		int err = check(identify(controller,
					 NVME_IDENTIFY_CNS_NS_ACTIVE_LIST,
					 last),
				"list the namespaces");

		memcpy(&page, &controller->data, sizeof(page));
		for (size_t i = 0; !err && i < ARRAY_SIZE(page.ns); i++) {
			if (!page.ns[i])
				return 0;
			if (le32toh(page.ns[i]) <= last ||
			    *count == MAX_NAMESPACES)
				return malformed(controller, "namespace list");
			last = le32toh(page.ns[i]);
			err = add_namespace(controller, last, all, count);
		}
		if (err)
			return err;
	}
}

EXPORTED int rdmastor_nvme_describe(const struct nvme_params *params,
				    struct controller_facts *controller,
				    struct namespace_facts **namespaces,
				    size_t *count)
{
	struct admin *admin = open_admin(params, params->nqn);
	int err;

	*namespaces = NULL;
	*count = 0;
	if (!admin)
		return -last_error.number;
	*controller = admin->controller.facts;
	err = params->nsid ? add_namespace(&admin->controller, params->nsid,
					   namespaces, count) :
			     add_active_namespaces(&admin->controller,
						   namespaces, count);
	close_admin(admin);
	return err;
}
