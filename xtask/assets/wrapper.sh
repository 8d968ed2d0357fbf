#!/bin/sh
# Runs the @LANGUAGE@ compiler with the flags that an MPI program needs.
#
#   -show                    print the command instead of running it
#   --showme:compile|link    print only Muster's flags
#   --showme:version         print Muster's version
#
# @VARIABLE@ names another compiler. Every other argument goes to the compiler.
set -euf

self=$(readlink -f -- "$0")
prefix=${self%/*/*}
compiler=$(printenv @VARIABLE@ || echo @COMPILER@)
libraries='@LIBRARIES@'

# Prints the arguments as one line that a shell, CMake and Meson all read back.
show() {
    line=
    for word; do
        case $word in
        -[IL]*) flag=${word%"${word#??}"} ;;
        -Wl,*) flag=-Wl, ;;
        *) flag= ;;
        esac
        case $word in
        '' | *[!A-Za-z0-9_+=:,./@%-]*)
            word=$flag\"$(printf '%s\n' "${word#"$flag"}" | sed 's/["$`\\]/\\&/g')\"
            ;;
        esac
        line="${line:+$line }$word"
    done
    printf '%s\n' "$line"
}

run=exec input=no link=yes
for argument; do
    shift
    case $argument in
    -showme:version | --showme:version)
        echo "Muster @VERSION@"
        exit
        ;;
    -show | -showme | --showme | -compile[-_]info | -link[-_]info)
        run=show input=yes
        continue
        ;;
    -showme:compile | --showme:compile)
        show "-I$prefix/include"
        exit
        ;;
    -showme:link | --showme:link)
        run=show input=yes compiler=
        continue
        ;;
    -c | -S | -E | -M | -MM | -fsyntax-only) link=no ;;
    - | [!-]*) input=yes ;;
    esac
    set -- "$@" "$argument"
done

# A question such as --version must not turn into a link.
if [ $input = yes ] && [ $link = yes ]; then
    # shellcheck disable=SC2086 # several words
    set -- "$@" "-L$prefix/lib" -Wl,-rpath "-Wl,$prefix/lib" $libraries
fi
# shellcheck disable=SC2086 # the compiler may be several words, as in "ccache gcc"
$run $compiler ${compiler:+"-I$prefix/include"} "$@"
