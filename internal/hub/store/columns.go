package store

import (
	"database/sql"
	"database/sql/driver"
	"encoding/json"
	"fmt"
	"math"
	"reflect"
	"strconv"
	"time"

	"github.com/klauspost/compress/s2"

	"github.com/slipway-cd/slipway/internal/hub/seal"
)

// cell is where a sealed value is kept. The value opens nowhere else.
type cell struct {
	// column is "table.column".
	column string
	// key is the row's primary key. Pointers are followed at the last moment, so
	// they may be to columns that the same query scans first.
	key []any
}

func cellOf(column string, key ...any) cell { return cell{column, key} }

// place is part of the stored format. No text in the store holds the NUL that parts it.
func (c cell) place() []byte {
	place := append(make([]byte, 0, 128), c.column...)
	for _, part := range c.key {
		place = append(place, 0)
		if v := reflect.Indirect(reflect.ValueOf(part)); v.CanInt() {
			place = strconv.AppendInt(place, v.Int(), 10)
		} else {
			place = append(place, v.String()...)
		}
	}
	return place
}

// sealed is a column of bytes, compressed and encrypted.
type sealed struct {
	keys *seal.Keys
	cell cell
	data *[]byte
}

func (s sealed) Value() (driver.Value, error) {
	return s.keys.Seal(s.cell.place(), s2.Encode(nil, *s.data)), nil
}

func (s sealed) Scan(src any) error {
	stored, ok := src.([]byte)
	if !ok {
		return fmt.Errorf("a sealed column holds a %T", src)
	}
	_, err := s.openWithin(stored, math.MaxInt)
	return err
}

// openWithin opens a stored value, unless that would take more than limit bytes.
func (s sealed) openWithin(stored []byte, limit int) (fits bool, err error) {
	compressed, err := s.keys.Open(s.cell.place(), stored)
	if err != nil {
		return false, err
	}
	if size, err := s2.DecodedLen(compressed); err != nil || size > limit {
		return false, err
	}
	*s.data, err = s2.Decode(nil, compressed)
	return true, err
}

// document is a sealed column of JSON.
type document struct {
	keys  *seal.Keys
	cell  cell
	value any
}

func (q *Queries) document(pointer any, c cell) document { return document{q.keys, c, pointer} }

func (d document) Value() (driver.Value, error) {
	data, err := json.Marshal(d.value)
	if err != nil {
		return nil, err
	}
	return sealed{d.keys, d.cell, &data}.Value()
}

func (d document) Scan(src any) error {
	var data []byte
	if err := (sealed{d.keys, d.cell, &data}).Scan(src); err != nil {
		return err
	}
	return json.Unmarshal(data, d.value)
}

// millis is a column of Unix milliseconds, in which 0 is the zero time.
type millis struct{ time *time.Time }

func (m millis) Value() (driver.Value, error) {
	if m.time.IsZero() {
		return int64(0), nil
	}
	return m.time.UnixMilli(), nil
}

func (m millis) Scan(src any) error {
	var n sql.NullInt64
	err := n.Scan(src)
	if *m.time = (time.Time{}); n.Int64 != 0 {
		*m.time = time.UnixMilli(n.Int64).UTC()
	}
	return err
}
