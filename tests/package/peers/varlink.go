// varlink SOCKET list | varlink SOCKET METHOD [PARAMETERS]
// A command line for the Varlink project's Go library, which does all the talking and parsing.
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"

	"github.com/varlink/go/varlink"
	"github.com/varlink/go/varlink/idl"
)

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func list(ctx context.Context, connection *varlink.Connection) {
	var interfaces []string
	must(connection.GetInfo(ctx, nil, nil, nil, nil, &interfaces))
	for _, name := range interfaces {
		text, err := connection.GetInterfaceDescription(ctx, name)
		must(err)
		parsed, err := idl.New(text)
		must(err)
		for _, method := range parsed.Methods {
			fmt.Printf("%s.%s\n", name, method.Name)
		}
	}
}

func main() {
	ctx := context.Background()
	connection, err := varlink.NewConnection(ctx, "unix:"+os.Args[1])
	must(err)
	if os.Args[2] == "list" {
		list(ctx, connection)
		return
	}
	var parameters interface{}
	if len(os.Args) > 3 {
		parameters = json.RawMessage(os.Args[3])
	}
	var reply json.RawMessage
	must(connection.Call(ctx, os.Args[2], parameters, &reply))
	fmt.Println(string(reply))
}
