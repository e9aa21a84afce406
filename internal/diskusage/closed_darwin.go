package diskusage

import "errors"

// permitReading needs a descriptor of a folder that cannot be opened, which only Linux has.
func permitReading(int, string) (restore func() error, err error) {
	return nil, errors.ErrUnsupported
}
