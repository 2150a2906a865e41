package store

import (
	"context"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// Escape returns the relative URI by which the log refers to a file name.
func Escape(name string) string {
	const hex = "0123456789ABCDEF"
	uri := make([]byte, 0, len(name))
	for _, c := range []byte(name) {
		if isLetter(c) || isDigit(c) || strings.IndexByte("/=-_.~", c) >= 0 {
			uri = append(uri, c)
		} else {
			uri = append(uri, '%', hex[c>>4], hex[c&15])
		}
	}
	return string(uri)
}

// Unescape returns the file that a URI from the log names: a name relative to
// the table, an absolute path, or a location with a scheme other than file.
// Different spellings of one URI give the same result.
func Unescape(uri string) string {
	if scheme, rest := cutScheme(uri); scheme == "file" {
		uri = cutLocalHost(rest)
	}
	return decode(uri)
}

// OpenURI opens a file that the log of the table in s names: by a relative URI,
// by an absolute path on the table's own storage, or by a URI in any registered
// store. A table in a distant store may not name a local file: whoever writes its
// log could have a reader's own files copied into it.
func OpenURI(ctx context.Context, s Store, uri string) (File, error) {
	s, name, err := resolve(ctx, s, uri)
	if err != nil {
		return nil, err
	}
	return s.Open(ctx, name)
}

// NameOf returns the name within s of the file that a URI from its log names, unless
// the URI leads out of s. It goes by the spelling alone; see [RealNameOf].
func NameOf(s Store, uri string) (name string, ok bool) {
	_, name, ok = locate(s, uri)
	return name, ok
}

func resolve(ctx context.Context, s Store, uri string) (Store, string, error) {
	volume, file, inside := locate(s, uri)
	if inside {
		return s, file, nil
	}
	if volume == "" && IsDistant(s) {
		return nil, "", fmt.Errorf("%w: a table in a bucket may not name the local file %s; make a deep clone of the table that it belongs to", fs.ErrPermission, file)
	}
	other, err := Open(ctx, volume+path.Dir(file))
	return other, path.Base(file), err
}

// locate returns a name within s, or else a volume and an absolute path.
func locate(s Store, uri string) (volume, file string, inside bool) {
	switch scheme, rest := cutScheme(uri); scheme {
	case "file":
		file = localPath(rest)
	case "":
		file = path.Clean(decode(uri))
		if fs.ValidPath(file) {
			return "", file, true
		}
		var root string
		if volume, root = splitLocation(s.Location()); !path.IsAbs(file) {
			file = path.Join(root, file)
		}
	default:
		volume, file = splitLocation(decode(uri))
	}
	if name, ok := strings.CutPrefix(volume+file, filepath.ToSlash(s.Location())+"/"); ok && fs.ValidPath(name) {
		return "", name, true
	}
	return volume, file, false
}

// splitLocation parts scheme://bucket, which a local path lacks, from the path.
func splitLocation(location string) (volume, file string) {
	scheme, rest := cutScheme(location)
	if scheme == "" {
		return "", filepath.ToSlash(location)
	}
	rest, hasHost := strings.CutPrefix(rest, "//")
	if !hasHost {
		return scheme + ":", rest
	}
	host, file, _ := strings.Cut(rest, "/")
	return scheme + "://" + host, "/" + file
}

// cutScheme splits "scheme:/rest" at the colon. A single letter is a Windows
// drive, and a colon with no slash after it is part of a name.
func cutScheme(s string) (scheme, rest string) {
	scheme, rest, _ = strings.Cut(s, ":")
	if len(scheme) < 2 || !strings.HasPrefix(rest, "/") || !isLetter(scheme[0]) {
		return "", s
	}
	for _, c := range []byte(scheme) {
		if !isLetter(c) && !isDigit(c) && c != '+' && c != '-' && c != '.' {
			return "", s
		}
	}
	return strings.ToLower(scheme), rest
}

// cutLocalHost drops the host from what follows "file:", if it is this machine.
func cutLocalHost(rest string) string {
	for _, host := range []string{"///", "//localhost/"} {
		if strings.HasPrefix(rest, host) {
			return rest[len(host)-1:]
		}
	}
	return rest
}

// localPath turns what follows "file:" into a path with slashes.
func localPath(rest string) string {
	p := decode(cutLocalHost(rest))
	if !strings.HasPrefix(p, "//") && filepath.VolumeName(p[1:]) != "" {
		return p[1:]
	}
	return p
}

// decode undoes one level of escaping. Text that is not validly escaped comes
// from a writer that did not escape at all, and stands for itself.
func decode(uri string) string {
	if strings.IndexByte(uri, '%') >= 0 {
		if name, err := url.PathUnescape(uri); err == nil {
			return name
		}
	}
	return uri
}

func isLetter(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return '0' <= c && c <= '9' }
