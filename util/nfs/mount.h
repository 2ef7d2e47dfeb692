/* SPDX-License-Identifier: BSD-2-Clause OR GPL-2.0-only */
/* The MOUNT protocol, version 3, which runs over TCP. */
#ifndef UTIL_NFS_MOUNT_H
#define UTIL_NFS_MOUNT_H

#include "nfs/nfs3.h"

/*
 * Finds the longest export that holds @path, which is absolute and plain. Gives
 * its handle, and how many bytes of @path name it.
 */
int mount_export(const char *host, const char *path, double timeout,
		 struct nfs_handle *root, size_t *export_len);

#endif
