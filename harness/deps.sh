#!/bin/bash
# Install the Debian packages that a make target needs.
set -eu

packages=(python3 git)
source=(xz-utils debian-archive-keyring ca-certificates)
build=(gcc libc6-dev make flex bison bc perl libelf-dev lz4 ccache)
rdma=(pkgconf libibverbs-dev)
boot=(busybox-static cpio iproute2 "${rdma[@]}")
deb=(build-essential debhelper kmod libdw-dev libssl-dev rsync pahole zstd uuid-dev cpio "${rdma[@]}")

case $1 in
apply | unapply) ;;
teardown) packages+=(gcc libc6-dev "${rdma[@]}") ;;
patches | follow | tree | save | discard) packages+=("${source[@]}") ;;
lint) packages+=("${source[@]}" "${build[@]}" shellcheck mypy flake8 pkgconf python3-ply python3-git) ;;
deb) packages+=("${source[@]}" "${build[@]}" "${deb[@]}") ;;
rpm) packages+=("${source[@]}" "${build[@]}" "${deb[@]}" rpm) ;;
portability) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" "${deb[@]}" clang-19 lld-19 llvm-19
	gcc-aarch64-linux-gnu gcc-arm-linux-gnueabi python3-sphinx python3-yaml debootstrap fdisk
	e2fsprogs rpm libarchive-tools libc6-dev-arm64-cross) ;;
bench) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" gnuplot-nox) ;;
workloads) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" e2fsprogs) ;;
check | test) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" python3-pytest
	python3-pytest-xdist gnuplot-nox rsync uuid-dev xfsprogs btrfs-progs) ;;
stress) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" e2fsprogs) ;;
upstream-tests) packages+=("${source[@]}" "${build[@]}" "${boot[@]}" libcap-dev libnuma-dev e2fsprogs) ;;
*) packages+=("${source[@]}" "${build[@]}" "${boot[@]}") ;;
esac

if [[ ${ARCH-} =~ [aA]([rR][mM]|arch)64 ]]; then
	case $1 in
	test | stress | teardown | deb | rpm) packages+=(gcc-aarch64-linux-gnu libc6-dev-arm64-cross) ;;
	esac
fi

if ! command -v dpkg-query >/dev/null; then
	echo "This is not Debian; assuming you have the equivalents of: ${packages[*]}" >&2
	exit 0
fi

missing=()
for package in "${packages[@]}"; do
	status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) || true
	[[ $status == installed* ]] || missing+=("$package")
done
((${#missing[@]})) || exit 0

as_root=()
if (($(id -u))); then
	if ! command -v sudo >/dev/null || ! sudo true; then
		echo "error: packages are missing and sudo is not available. As root, run:" >&2
		echo "  apt-get update && apt-get install --no-install-recommends ${missing[*]}" >&2
		exit 1
	fi
	as_root=(sudo)
fi

log=build/logs/packages.log
mkdir -p "${log%/*}"
echo "==> Installing ${missing[*]}" >&2
if ! {
	# One unreachable repository fails the update, but need not fail the install.
	"${as_root[@]}" apt-get update || true
	"${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y --no-install-recommends "${missing[@]}"
} >"$log" 2>&1; then
	tail -n 5 "$log" >&2
	echo "error: apt-get could not install ${missing[*]}; see $log" >&2
	exit 1
fi
