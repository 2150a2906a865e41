package output

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// ToFile has write fill the named file, which appears or changes only if all
// goes well. A file that is replaced keeps its permissions, and links to it
// are followed. A device or a pipe is simply written to.
func ToFile(name string, write func(io.Writer) error) error {
	if strings.Contains(name, "://") {
		return errors.New("an output file cannot be a URL; name a local file, and upload that")
	}
	// Opening the old file also checks that the user may change it.
	old, err := os.OpenFile(name, os.O_WRONLY, 0)
	if errors.Is(err, fs.ErrNotExist) {
		return replace(name, nil, write)
	}
	if err != nil {
		return cannotWrite(name, err)
	}
	info, err := old.Stat()
	if err == nil && !info.Mode().IsRegular() {
		return errors.Join(write(old), old.Close())
	}
	if err = errors.Join(err, old.Close()); err != nil {
		return cannotWrite(name, err)
	}
	target, err := filepath.EvalSymlinks(name)
	if err != nil {
		return cannotWrite(name, err)
	}
	return replace(target, info, write)
}

// replace writes a file beside the named one and renames it into place.
func replace(name string, old fs.FileInfo, write func(io.Writer) error) (err error) {
	mode := fs.FileMode(0o666)
	if old != nil {
		mode = old.Mode().Perm()
	}
	temp := filepath.Join(filepath.Dir(name), ".silt-"+rand.Text()+".tmp")
	f, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode)
	if err != nil {
		return cannotWrite(name, err)
	}
	defer func() {
		if err != nil {
			f.Close()
			os.Remove(temp)
		}
		if e, ok := errors.AsType[*fs.PathError](err); ok && e.Path == temp {
			err = cannotWrite(name, e)
		}
	}()
	if old != nil {
		// Give back what the umask took. Not every file system can.
		_ = f.Chmod(mode)
	}
	if err := write(f); err != nil {
		return err
	}
	if err := errors.Join(f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(temp, name)
}

func cannotWrite(name string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		err = e.Err
	}
	return fmt.Errorf("cannot write %s: %w", name, err)
}
