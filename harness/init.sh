#!/bin/busybox sh
# shellcheck shell=dash
# A guest's init. It runs /job and reports on the second serial port, so that
# the kernel's messages on the first can never be mistaken for results.

/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /proc /sys /dev /tmp
mount -t proc proc /proc
mount -t sysfs sysfs /sys
mount -t devtmpfs dev /dev
mount -t debugfs debugfs /sys/kernel/debug
mount -t cgroup2 cgroup2 /sys/fs/cgroup
[ -d /sys/kernel/tracing ] && mount -t tracefs tracefs /sys/kernel/tracing

{
	sh -e /job
	echo "guest: job exited with status $?"
} >/dev/ttyS1 2>&1 </dev/null
"${END:-reboot}" -f
