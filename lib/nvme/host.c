/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/*
 * Names this host in nvme-cli's order, as reservations and access lists go by
 * both names: the user's, /etc/nvme, the one from the other, and then the
 * machine's UUID.
 */
#include <stdio.h>
#include <stdlib.h>

#include <libnvme.h>

#include "lib/error.h"
#include "lib/nvme/nvme.h"

#define UUID_NQN "nqn.2014-08.org.nvmexpress:uuid:"

static bool take_id(struct nvme_host_name *host, const char *uuid)
{
	return strlen(uuid) == NVME_UUID_LEN_STRING - 1 &&
	       !nvme_uuid_from_string(uuid, host->id);
}

static bool take_id_from_nqn(struct nvme_host_name *host, const char *nqn)
{
	const char *uuid = nqn ? strstr(nqn, "uuid:") : NULL;

	return uuid && take_id(host, uuid + strlen("uuid:"));
}

EXPORTED int rdmastor_nvme_name_host(struct nvme_host_name *host,
				     const char *given_nqn,
				     const char *given_id)
{
	char *file_nqn = nvmf_hostnqn_from_file(),
	     *file_id = nvmf_hostid_from_file();
	const char *nqn = given_nqn ? given_nqn : file_nqn;
	const char *id = given_id ? given_id : file_id;
	char uuid[NVME_UUID_LEN_STRING];
	int err = 0;

	if (id && !take_id(host, id))
		err = set_last_error(EINVAL, "%s must be a UUID, not '%.100s'",
				     given_id ? "hostid" : "/etc/nvme/hostid",
				     id);
	if (!id && !take_id_from_nqn(host, nqn)) {
		static const uint8_t nil[NVME_UUID_LEN];
		char *generated = nvmf_hostnqn_generate();

		/* Many virtual machines have only zeros. */
		if (!take_id_from_nqn(host, generated) ||
		    !memcmp(host->id, nil, sizeof(nil)))
			nvme_uuid_random(host->id);
		free(generated);
	}
	nvme_uuid_to_string(host->id, uuid);
	snprintf(host->nqn, sizeof(host->nqn), "%s%s", nqn ? nqn : UUID_NQN,
		 nqn ? "" : uuid);
	free(file_nqn);
	free(file_id);
	return err;
}
