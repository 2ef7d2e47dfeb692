/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
#include "nvmf/discovery.h"

#include <stdlib.h>
#include <string.h>

#define MAX_ENTRIES 65536
#define MAX_TRIES 10
/* Every controller can move this much. */
#define PIECE (4 * KIB)

void field_text(char *text, const char *field, size_t size)
{
	size_t len = strnlen(field, size);

	while (len && field[len - 1] == ' ')
		len--;
	memcpy(text, field, len);
	text[len] = '\0';
}

static int read_log(struct controller *controller, size_t offset, void *data,
		    size_t len)
{
	for (size_t done = 0; done < len; done += PIECE) {
		size_t piece = MIN(len - done, PIECE);
		const struct command command = {
			.opcode = nvme_admin_get_log_page,
			.words = { NVME_LOG_LID_DISCOVER |
					   (uint32_t)(piece / 4 - 1) << 16,
				   0, (uint32_t)(offset + done) },
		};

		if (nvme_check(controller_ask(controller, command,
					      (char *)data + done, piece),
			       "read the discovery log"))
			return -1;
	}
	return 0;
}

/* It takes several commands, so its generation is read before and after. */
static int read_entries(struct controller *controller, struct discovery *log)
{
	struct nvmf_discovery_log before, after;

	for (int tries = 0; tries < MAX_TRIES; tries++) {
		if (read_log(controller, 0, &before, sizeof(before)))
			return -1;
		if (before.recfmt || le64toh(before.numrec) > MAX_ENTRIES)
			return fail("%s sent a malformed discovery log",
				    controller->params.fabric->name);
		free(log->entries);
		log->count = (size_t)le64toh(before.numrec);
		log->entries = allocate(log->count + 1, sizeof(*log->entries));
		if (!log->entries ||
		    read_log(controller, sizeof(before), log->entries,
			     log->count * sizeof(*log->entries)) ||
		    read_log(controller, 0, &after, sizeof(after)))
			return -1;
		if (after.genctr == before.genctr)
			return 0;
	}
	return fail("the discovery log keeps changing");
}

int discover(struct controller_params params, struct discovery *log)
{
	struct controller controller;
	bool failed;

	*log = (struct discovery){ 0 };
	params.nqn = NVME_DISC_SUBSYS_NAME;
	params.keep_alive = 0;
	failed = controller_open(&controller, &params) ||
		 read_entries(&controller, log);
	controller_close(&controller);
	return failed ? -1 : 0;
}

int discover_only_subsystem(const struct controller_params *params,
			    char nqn[NVME_NQN_LENGTH + 1])
{
	char found[NVME_NQN_LENGTH + 1];
	struct discovery log;
	int err = discover(*params, &log);

	*nqn = '\0';
	for (size_t i = 0; !err && i < log.count; i++) {
		const struct nvmf_disc_log_entry *entry = &log.entries[i];

		if (entry->subtype != NVME_NQN_NVME ||
		    entry->trtype != NVMF_TRTYPE_RDMA)
			continue;
		field_text(found, entry->subnqn, sizeof(entry->subnqn));
		if (*nqn && strcmp(nqn, found) != 0)
			err = fail(
				"%s has several subsystems, such as %s and %s: choose one with -n",
				params->fabric->name, nqn, found);
		memcpy(nqn, found, sizeof(found));
	}
	free(log.entries);
	if (!err && !*nqn)
		return fail("%s offers this host no subsystem",
			    params->fabric->name);
	return err;
}
