/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* Any range of bytes, on a disk that may take only whole blocks. */
#ifndef NBDKIT_BYTES_H
#define NBDKIT_BYTES_H

#include "disk.h"

int read_bytes(struct disk *disk, void *buffer, uint32_t length,
	       uint64_t offset);
int write_bytes(struct disk *disk, const void *buffer, uint32_t length,
		uint64_t offset);
/* Leaves out blocks that the range only touches. Returns as disk_try() does. */
int discard_bytes(struct disk *disk, uint32_t length, uint64_t offset);

#endif
