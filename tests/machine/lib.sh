# shellcheck shell=bash
# A second machine: Debian's Linux 6.1 under qemu, with cgroup v2 alone, one emulated CPU and no
# network. It sees this machine's /usr and programs read-only, and has an ext4 disk at /var/tmp.

# shellcheck disable=SC2154 # tests/lib.sh sets it.
machine_files=$project/tests/machine
machine_modules=(virtio_pci virtio_blk crc32c_generic ext4 overlay 9pnet_virtio 9p loop)

# Unpacks the kernel and its modules in $LEASEHOLD_DOWNLOADS/linux, unless they are there.
download_kernel() (
    local place=$LEASEHOLD_DOWNLOADS/linux package release
    [[ $(cat "$place/installed" 2>/dev/null) != "${machine_modules[*]}" ]] || return 0
    as_root apt-get -qq update >&2 || true
    package=$(apt-cache search --names-only '^linux-image-6\.1\.0-[0-9]+-amd64$' |
        cut -d' ' -f1 | sort -V | tail -1)
    [[ -n $package ]] || die "apt has no Linux 6.1 for amd64" "run this on Debian 12, on amd64"
    release=${package#linux-image-}
    rm -rf "$place" && mkdir -p "$place/modules" && cd "$place" || exit
    apt-get -qq download "$package" >&2 || die "cannot download $package" "check apt's sources"
    dpkg-deb -x ./*.deb package
    depmod -b package "$release"
    modprobe -d package -S "$release" -a --show-depends "${machine_modules[@]}" |
        awk '$1 == "insmod" && !seen[$2]++ { printf "%s modules/%02d.ko\n", $2, ++n }' | xargs -L1 cp
    mv "package/boot/vmlinuz-$release" vmlinuz
    rm -rf package ./*.deb
    echo "${machine_modules[*]}" >installed
)

# Makes a machine with an empty disk in the folder $1. It also sees the folder $2, at the same path.
make_machine() (
    need qemu-system-x86:qemu-system-x86_64 busybox-static:/usr/share/doc/busybox-static \
        cpio:cpio e2fsprogs:mkfs.ext4 kmod:depmod systemd:/lib/systemd/systemd dbus:dbus-daemon \
        libpam-systemd:'/lib/*/security/pam_systemd.so' util-linux:su
    download_kernel
    mkdir -p "$1"/{initrd/etc,shared} && cd "$1" || exit
    ln -s "$2" programs
    echo "$2" >initrd/programs
    cp -r "$(command -v busybox)" "$machine_files/init" "$LEASEHOLD_DOWNLOADS/linux/modules" initrd
    cp -r "$machine_files/etc/." /etc/{alternatives,ld.so.cache,os-release} initrd/etc
    (cd initrd && find . | cpio --quiet -o -H newc -R 0:0) >initrd.cpio
    truncate -s 8G disk
    mkfs.ext4 -q disk
)

# Boots the machine in the folder $1, runs the shell script $3 there as root, and returns its status:
# 75 if the machine stopped first. $2 is `bare`, or `systemd` for that to be pid 1. The script finds
# the folder $1/shared at /shared.
boot_machine() {
    local machine=$1 share=local,security_model=none,multidevs=remap
    printf '%s\n' "$3" >"$machine/shared/script"
    echo 75 >"$machine/shared/status"
    timeout --foreground 90m qemu-system-x86_64 -accel tcg -cpu Nehalem -smp 1 -m 3G \
        -nodefaults -no-reboot -display none -nic none -serial stdio \
        -kernel "$LEASEHOLD_DOWNLOADS/linux/vmlinuz" -initrd "$machine/initrd.cpio" \
        -append "console=ttyS0 loglevel=2 panic=-1 mitigations=off cgroup_no_v1=all first=$2" \
        -drive "file=$machine/disk,format=raw,if=virtio,cache=unsafe" \
        -virtfs "$share,mount_tag=usr,path=/usr,readonly=on" \
        -virtfs "$share,mount_tag=programs,path=$machine/programs/,readonly=on" \
        -virtfs "$share,mount_tag=shared,path=$machine/shared" </dev/null ||
        die "the machine did not stop in time, or qemu failed" "see its output above"
    return "$(<"$machine/shared/status")"
}
