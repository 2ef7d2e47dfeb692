/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* What a controller says about one of its namespaces. */
#ifndef UTIL_NVMF_NAMESPACE_H
#define UTIL_NVMF_NAMESPACE_H

#include "nvmf/controller.h"

/* Those that it lacks are zero. */
struct namespace_names {
	uint8_t uuid[16], nguid[16], eui64[8];
};

struct namespace_facts {
	uint32_t nsid;
	uint64_t size;
	size_t block_size;
	bool has_metadata, is_read_only;
	struct namespace_names names;
};

int namespace_describe(struct controller *controller, uint32_t nsid,
		       struct namespace_facts *facts);

#endif
